"""Which build to install, and how. `which`, `container`, `doctor` and the page all ask here."""
