"""reports/index.html in real Chromium. Screenshots go to screenshots/."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import archmatrix
from support import scale
from support.archives import AMPERE

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "reports/index.html").as_uri()
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def visit(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome"), args=QUIET
        )
        problems = []

        def open_page(url, width=1280, **options):
            page = browser.new_page(
                viewport={"width": width, "height": 900},
                permissions=["clipboard-read", "clipboard-write"],
                **options,
            )
            page.on("pageerror", lambda error: problems.append(error))
            page.on("dialog", lambda dialog: problems.append(dialog))
            page.on(
                "request",
                lambda request: (
                    request.url.startswith(("file:", "data:")) or problems.append(request)
                ),
            )
            page.goto(url)
            return page

        yield open_page
        browser.close()
    assert problems == []


@pytest.mark.parametrize(
    ("gpu", "driver", "python"),
    [
        ("GTX 1080", "580", "3.11"),
        ("V100", "", ""),
        ("5090", "570", "3.11"),
        ("NVIDIA A100-SXM4-80GB", "470.57.02", ""),
        ("K40", "", ""),
        ("GTX 1080", "590", ""),
        ("9.0", "525", ""),
    ],
)
def test_it_gives_the_command_that_which_gives(visit, gpu, driver, python):
    page = visit(PAGE)
    page.fill("#gpu", gpu)
    page.fill("#driver", driver)
    page.select_option("#python", python)
    advised = archmatrix.which(gpu=gpu, driver=driver, python=python, platform="linux-64")
    measured = [each["install"] for each in advised if each["evidence"] == "scanned"]
    assert page.locator(".best code").all_inner_texts() == measured[:1]


def test_by_keyboard_from_choice_to_clipboard_and_on_by_url(visit):
    page = visit(PAGE)
    page.keyboard.press("Tab")
    page.keyboard.type("rtx 4090")
    while page.evaluate("document.activeElement.textContent") != "Copy":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    command = page.inner_text(".best code")
    expect(page.locator(".best button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == command
    assert visit(page.url).inner_text(".best code") == command


def test_an_ambiguous_name_offers_its_candidates(visit):
    page = visit(f"{PAGE}#gpu=titan+x")
    expect(page.locator("#answer")).to_be_empty()
    page.get_by_role("button", name="TITAN X Pascal").click()
    expect(page.locator("#hint")).to_contain_text("sm_61")


def test_the_matrix_can_be_filtered(visit):
    page = visit(PAGE)
    page.fill("#filter", "2.7.1 pypi")
    expect(page.locator("#matrix tbody th")).to_have_text([re.compile(r"^2\.7\.1")])


@pytest.mark.parametrize(
    ("width", "scheme"), [(1280, "light"), (1280, "dark"), (375, "light"), (375, "dark")]
)
def test_it_fits_wide_and_narrow_screens(visit, width, scheme):
    page = visit(f"{PAGE}#gpu=GTX+1080&driver=580", width, color_scheme=scheme)
    page.locator("summary").first.click()
    page.screenshot(path=PROJECT / f"screenshots/{width}-{scheme}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all(text.strip() for text in page.locator(".mark").all_inner_texts())


def test_markup_in_a_package_name_stays_text(visit, site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_<img src=x onerror=alert(1)>_0.conda", AMPERE)
    site.table(mirror)
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=A100")
    assert "<img src=x" in page.inner_text(".best code")
    assert page.locator("img").count() == 0


def test_ten_thousand_builds_are_shown_a_page_at_a_time(visit, site):
    scale.fill(site.root, 10_000)
    site.run("table", "--offline")
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=T4")
    assert re.search(r"torch==3\.\d+\.0\+cu\d+ ", page.inner_text(".best code"))
    assert page.locator("#matrix tbody tr").count() == 2 * 60  # one matrix for each vendor
    page.locator("#matrix .more").first.click()
    assert page.locator("#matrix tbody tr").count() == 3 * 60
    loaded = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
    redrawn = page.evaluate(
        "(() => { const start = performance.now(); show(); return performance.now() - start })()"
    )
    print(f"loaded in {loaded:.0f} ms, redrawn in {redrawn:.0f} ms")
