"""reports/index.html in real Chromium. Screenshots go to screenshots/."""

import random
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

import archmatrix
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.hardware.reference import gpu_names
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


GRID = {
    "gpu": [
        *("K80", "GTX 1080", "V100", "T4", "4090", "NVIDIA A100-SXM4-80GB", "9.0", "B200", "5090"),
        *("Jetson Orin Nano", "Jetson Nano", "GH200", "MI300X", "RX 7900 XTX", "RX 6600"),
        *("V100@535, H100@570", "GTX 1080, 5090", "T4, MI300X"),
    ],
    "driver": ["", "", "470.57.02", "535", "570", "580", "595"],
    "python": ["", "", "3.7", "3.10", "3.11", "3.12", "3.14", "3.15"],
    "platform": ["", "", "", "linux-64", "linux-aarch64", "win-64"],
    "source": ["", "", "", "pypi", "conda-forge"],
    "package": [
        *["torch"] * 6,
        *("torchvision", "vllm", "xformers", "bitsandbytes", "tensorflow", "triton"),
        *("jax-cuda12-plugin", "flashinfer-cubin"),
    ],
}
TOP_ANSWER = """(hash) => {
    history.replaceState(null, "", hash);
    restore();
    const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
    return {
        command: texts(".best code"),
        evidence: texts(".best .evidence"),
        notes: texts(".best .notes li").map((text) => text.toLowerCase().slice(0, -1)),
        remarks: texts("#answer .remark"),
    };
}"""


def what_which_says(cli, wish):
    options = [f"--{name}={value}" for name, value in wish.items() if value and name != "package"]
    is_on_arm = "Jetson" in wish["gpu"] or wish["gpu"] == "GH200"
    default = [] if wish["platform"] or is_on_arm else ["--platform=linux-64"]
    ran = cli("which", wish["package"], "--json", *options, *default)
    best = ran.json[:1]
    return {
        "command": [each["install"] for each in best],
        "evidence": [each["evidence"] for each in best if each["evidence"] != "scanned"],
        "notes": [note.lower() for each in best for note in each["notes"]],
        "remarks": ran.err.splitlines(),
    }


def test_it_answers_as_which_does_over_a_grid(visit, cli):
    page, chance, answered = visit(PAGE), random.Random(13), 0
    for _ in range(400):
        wish = {name: chance.choice(values) for name, values in GRID.items()}
        expected = what_which_says(cli, wish)
        assert page.evaluate(TOP_ANSWER, f"#{urlencode(wish)}") == expected, wish
        answered += len(expected["command"])
    assert 80 < answered < 320  # both answers and dead ends were compared


def test_it_takes_the_gpu_names_that_the_command_takes(visit):
    typed = [name for names in gpu_names().values() for name in names]
    typed += ["8xH100", "gpu:a100:4", "g5.xlarge", "ASUS TUF RTX 4070 Ti OC", "rtx3060ti", "86"]
    typed += ["GPU 0: Tesla T4 (UUID: GPU-1)", "Standard_NC24ads_A100_v4", "Strix Halo", "980"]
    typed += ["titan x", "RTX 4091", "h1000", "gtx 1090 ti", "mi305", "nonsense"]

    def by_command(name):
        try:
            return find_gpu(name).arch
        except archmatrix.ArchmatrixError as error:
            return str(error)

    by_page = visit(PAGE).evaluate("(names) => names.map(findGpu)", typed)
    for name, found in zip(typed, by_page, strict=True):
        if "gpu" in found:
            assert found["gpu"]["arch"] == by_command(name), name
        else:
            offered = [card["name"] for card in found["choices"]]
            assert all(each in by_command(name) for each in offered), name
            assert bool(offered) == bool(re.search("did you mean|could be", by_command(name)))


def test_a_link_is_followed_or_its_fault_is_named(visit):
    page = visit(f"{PAGE}#gpu=4090&python=3.14&platform=win-64&package=PyTorch")
    expect(page.locator(".best")).to_contain_text("on win-64")
    expect(page.locator("#python")).to_have_value("3.14")
    expect(visit(f"{PAGE}#gpu=4090&platform=os2").locator("#hint")).to_contain_text("“os2”")


@pytest.mark.parametrize("cards", ["T4,MI300X", "T4,GH200"])
def test_cards_that_no_one_build_serves_get_a_command_each(visit, cli, cards):
    commands = visit(f"{PAGE}#gpu={cards}").locator(".none code").all_text_contents()
    assert len(commands) == 2
    assert all(command in cli("which", "--gpu", cards).out for command in commands)


def test_typing_leaves_an_opened_build_open(visit):
    page = visit(f"{PAGE}#gpu=T4")
    page.locator("summary").first.click()
    page.wait_for_function("opened.size === 1")
    page.fill("#filter", "2")
    expect(page.locator("details[open]")).to_have_count(1)


def test_one_card_shows_every_package_and_what_it_loses(visit):
    rows = visit(f"{PAGE}#gpu=T4").locator("#every-rows tr")
    expect(rows.filter(has_text=re.compile("^vllm"))).to_contain_text("FlashAttention")
    expect(rows.filter(has_text=re.compile("^torchao"))).to_contain_text("none")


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
    expect(page.locator(".best button")).to_have_text("Copy")
    assert visit(page.url).inner_text(".best code") == command


def test_an_ambiguous_name_offers_its_candidates(visit):
    page = visit(f"{PAGE}#gpu=titan+x")
    expect(page.locator("#answer")).to_be_empty()
    page.get_by_role("button", name="TITAN X Pascal").click()
    expect(page.locator("#hint")).to_contain_text("sm_61")


@pytest.mark.parametrize(
    ("typed", "every_line", "some_line"),
    [
        ("2.7.1 pypi", r"^2\.7\.1", "pypi"),
        ("2.8", r"^2\.8\.", ""),
        ("2.1", r"^2\.1\.", ""),
        ("torch 2.8", r"^2\.8\.", ""),
        ("CUDA 13", "CUDA 13", ""),
        ("cu126", r"CUDA 12\.6", ""),
        ("Volta", r"^(?!2\.16)", "2.10.0"),
        ("v100 python 3.11", r"^(?!2\.16|1\.0)", "2.10.0"),
        ("vllm", r"^0\.", "0.11.2"),
    ],
)
def test_the_matrix_can_be_filtered(visit, typed, every_line, some_line):
    page = visit(PAGE)
    page.fill("#filter", typed)
    lines = page.locator("#matrix tbody th").all_text_contents()
    assert all(re.search(every_line, line) for line in lines)
    assert any(some_line in line for line in lines)


@pytest.mark.parametrize(
    ("width", "scheme"), [(1280, "light"), (1280, "dark"), (375, "light"), (375, "dark")]
)
def test_it_fits_wide_and_narrow_screens(visit, width, scheme):
    page = visit(f"{PAGE}#gpu=GTX+1080&driver=580", width, color_scheme=scheme)
    page.locator("summary").first.click()
    page.screenshot(path=PROJECT / f"screenshots/{width}-{scheme}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all(text.strip() for text in page.locator(".mark").all_text_contents())
    box = page.locator("#matrix .scroll").first
    box.evaluate("(box) => { box.scrollTop = 400 }")
    heading = box.locator("thead .chosen").first
    assert abs(heading.bounding_box()["y"] - box.bounding_box()["y"]) < 3


def test_markup_in_a_package_name_stays_text(visit, site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_<img src=x onerror=alert(1)>_0.conda", AMPERE)
    site.table(mirror)
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=A100&source=conda-forge")
    assert "<img src=x" in page.inner_text(".best code")
    assert page.locator("img").count() == 0


def test_twenty_thousand_builds_are_shown_a_page_at_a_time(visit, site):
    scale.fill(site.root, 20_000)
    site.run("table", "--offline")
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=T4")
    assert re.search(r"torch==3\.\d+\.0\+cu\d+ ", page.inner_text(".best code"))
    assert page.locator("#matrix tbody tr").count() == 2 * 60  # one matrix for each vendor
    for width in 1280, 375:
        page.set_viewport_size({"width": width, "height": 900})
        page.screenshot(path=PROJECT / f"screenshots/{width}-large.png", full_page=True)
    page.locator("#matrix .more").first.click()
    assert page.locator("#matrix tbody tr").count() == 3 * 60
    loaded = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
    redrawn = page.evaluate(
        "(() => { const start = performance.now(); show(); return performance.now() - start })()"
    )
    print(f"loaded in {loaded:.0f} ms, redrawn in {redrawn:.0f} ms")
