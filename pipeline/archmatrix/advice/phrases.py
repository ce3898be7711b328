"""The words around an answer. The page fills in these same ones, in advice.js."""

PHRASES = {
    "newer_driver": "update the driver to R{branch} or newer",
    "older_driver": "go back to driver R{branch}",
    "python": "use Python {python}",
    "source": "look in {source}",
    "release": "take another release",
    "both": "{first} and {second}",
    "first_change": "Nothing fits until you {change}: then {title} runs.",
    "other_change": "Or {change}: then {title} runs.",
    "several": "No one change is enough; {title} runs with the right driver, Python and source.",
    "elsewhere": "No known build of {name} runs on {gpus}. {where}.",
    "other_platform": "No build of {name} is known for {platform}; there are some for {others}.",
    "no_build": "No build of {name} with GPU code has been scanned.",
    "no_code": "No known build of {name} runs on {gpus}; it has to be built from source.",
    "apart": "No one build of {name} runs on {gpus}, so install several.",
    "with_framework": "Ask for {framework} instead: its declared builds come with a {name} too.",
    "also_elsewhere": "{where}.",
    "not_scanned": "No build of {wanted} has been scanned; {title} runs.",
    "passed_over": "{title} was passed over: {reason}.",
    "no_python": "no build of it for Python {python} is known",
    "unscanned": "{name} {release} has not been scanned yet, and may run too.",
    "partial": "Not all of {name} has been scanned in {sources}, so there may be more.",
}


def say(phrase: str, **values: object) -> str:
    return PHRASES[phrase].format(**values)
