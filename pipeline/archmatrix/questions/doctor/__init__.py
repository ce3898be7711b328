"""What in this environment will fail on my GPU, and how is it mended?"""
