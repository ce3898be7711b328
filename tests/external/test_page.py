"""reports/index.html in real Chromium. Screenshots go to screenshots/."""

import json
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import archmatrix
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.reports.page import files
from support import scale
from support.archives import AMPERE

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "reports/index.html").as_uri()
LOADED = "!document.querySelector('.loading')"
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
            page.wait_for_function(LOADED)
            return page

        yield open_page
        browser.close()
    assert problems == []


def link(*cards, **others):
    return f"{PAGE}#{urlencode([*(('gpu', card) for card in cards), *others.items()])}"


def commands(page):
    return page.locator("#answer .command code").all_inner_texts()


def chips(page):
    return page.locator("#chips b").all_inner_texts()


def paste(page, text):
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.focus("#search")
    page.keyboard.press("Control+V")


def choose(page, typed):
    page.fill("#search", typed)
    page.keyboard.press("Enter")


CARDS = [
    *("Tesla K80", "GeForce GTX 1080", "Tesla V100", "Tesla T4", "GeForce RTX 4090", "A100"),
    *("H100", "B200", "GeForce RTX 5090", "Instinct MI300X", "Radeon RX 7900 XTX", "sm_52"),
]
ON_ARM = ["GH200", "DGX Spark", "sm_87", "sm_110"]
PACKAGES = ["torch"] * 6 + ["torchvision", "vllm", "xformers", "bitsandbytes", "tensorflow", "jax"]
PACKAGES += ["triton", "cupy", "onnxruntime", "flashinfer-cubin", "faiss"]


def advised_by_which(package, cards, python, platform):
    found = archmatrix.which(package, gpu=cards, python=python or None, platform=platform)
    return [each["install"] for each in found[:1]]


def test_it_answers_as_which_does(visit):
    page, chance, kinds = visit(PAGE), random.Random(29), Counter()
    for _ in range(250):
        platform = chance.choice(["linux-64"] * 4 + ["linux-aarch64", "win-64"])
        known = CARDS + ON_ARM if platform == "linux-aarch64" else CARDS
        drivers = ["", "", "470", "525", "535", "560", "570", "570.86.10", "580", "595"]
        drivers += ["472.12", "581.57"] if platform == "win-64" else []
        cards = []
        for name in chance.sample(known, chance.choice([1, 1, 2, 2, 3, 4])):
            driver = chance.choice(drivers) if find_gpu(name).vendor == "nvidia" else ""
            cards.append(f"{name}@{driver}" if driver else name)
        python = chance.choice(["", "", "3.8", "3.10", "3.11", "3.12", "3.14"])
        package = chance.choice(PACKAGES)
        page.goto(link(*cards, package=package, platform=platform))
        page.wait_for_function(LOADED)
        page.select_option("#python", python)
        expected = advised_by_which(package, cards, python, platform)
        kinds["one for all" if expected else "one for each"] += 1
        if not expected and len(cards) > 1:
            expected = [
                e for card in cards for e in advised_by_which(package, [card], python, platform)
            ]
        assert commands(page) == expected, (page.url, python)
    assert min(kinds.values()) > 50


@pytest.mark.parametrize(
    ("typed", "card"),
    [
        ("3060 laptop", "GeForce RTX 3060"),
        ("1080 ti gtx", "GeForce GTX 1080 Ti"),
        ("gefroce rtx 4090", "GeForce RTX 4090"),
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("rx7900xtx", "Radeon RX 7900 XTX"),
        ("t4", "Tesla T4"),
        ("8.6", "8.6 card"),
    ],
)
def test_typing_finds_a_card(visit, typed, card):
    page = visit(PAGE)
    choose(page, typed)
    assert chips(page) == [card]
    assert len(commands(page)) == 1


@pytest.mark.parametrize("typed", ["RTX 6090", "RTX", "5000"])
def test_enter_takes_no_card_that_the_text_does_not_clearly_mean(visit, typed):
    page = visit(PAGE)
    choose(page, typed)
    assert chips(page) == []
    assert page.locator("#offers li").count() > 0


@pytest.mark.parametrize(
    ("typed", "wrong"),
    [
        ("NVIDIA 880M", "Radeon 880M"),
        ("AMD A10", "A10"),
        ("RX 6800 laptop", "Radeon RX 6800"),
        ("H100 H200", "CMP 100-200"),
        ("2x 3090", "Tegra X2"),
        ("Arc A770", "GeForce GTX 770"),
        ("RTX 6000", "Quadro RTX 6000"),
    ],
)
def test_no_word_is_dropped_to_make_another_card(visit, typed, wrong):
    page = visit(PAGE)
    choose(page, typed)
    assert wrong not in chips(page)


def test_a_pasted_name_may_be_cut_short_and_a_power_state_is_no_card(visit):
    page = visit(PAGE)
    paste(
        page, "| 0 NVIDIA RTX PRO 6000 Blac... |\n| 30% 41C P4 20W |\nRTX 4000 SFF Ada Generation"
    )
    offered = page.locator("#hint").inner_text()
    assert "RTX PRO 6000 Blackwell" in offered
    assert "RTX 4000" in offered
    assert "Tesla P4" not in offered
    assert "Quadro" not in offered


def test_a_driver_can_be_typed_into_its_menu(visit):
    page = visit(link("GeForce RTX 5090"))
    page.focus("#chips select")
    page.keyboard.type("535")
    assert (page.input_value("#chips select"), commands(page)) == ("535", [])
    assert "needs driver 570" in page.locator("#answer").inner_text()


@pytest.mark.parametrize("more", ["package=nosuch", "python=3.5", "gpu=GT+730"])
def test_what_a_link_asks_for_outlasts_other_changes_and_a_reload(visit, more):
    page = visit(f"{link('H100')}&{more}")
    page.select_option("#chips select", "580")
    assert commands(page) == []
    page.reload()
    assert commands(page) == []


def test_the_driver_of_an_old_link_goes_to_the_card_that_is_chosen(visit):
    page = visit(f"{PAGE}#driver=535")
    choose(page, "RTX 5090")
    assert page.input_value("#chips select") == "535"


def test_every_card_is_the_first_offer_for_its_own_name(visit):
    is_found = "search(e.name)[0].card.arch === e.arch && !search(e.name)[0].rest"
    assert visit(PAGE).evaluate(f"NAMED_CARDS.filter((e) => !({is_found})).map((e) => e.id)") == []


@pytest.mark.parametrize(
    ("typed", "left"), [("RTX 3090 / GTX 1080", "0"), ("RTX 5090 (driver 570)", "driver 570")]
)
def test_text_that_is_no_chip_holds_back_the_answer(visit, typed, left):
    page = visit(PAGE)
    page.fill("#search", typed)
    page.locator("#offers li").first.click()
    assert len(chips(page)) == 1
    assert left in page.input_value("#search")
    assert page.locator(".command").count() == 0
    expect(page.locator("#answer")).to_contain_text("is not chosen yet")


def test_a_paste_offers_its_cards_and_is_not_kept(visit):
    page = visit(PAGE)
    paste(
        page,
        "/home/ada/train.py\n| NVIDIA-SMI 535.1  Driver Version: 535.1 |\n"
        "|  0  NVIDIA GeForce RTX 3090 Ti  On |\n|  1  Tesla V100-SXM2-32GB  On |",
    )
    offers = page.locator("#hint button")
    assert offers.all_inner_texts() == ["Add GeForce RTX 3090 Ti", "Add Tesla V100", "Done"]
    offers.first.click()
    assert commands(page) == []
    offers.first.click()
    offers.first.click()
    assert len(commands(page)) == 1
    assert "ada" not in page.url
    assert page.input_value("#search") == ""


def test_a_link_holds_the_choices_and_gives_everyone_the_same_advice(visit):
    windows = visit(PAGE, user_agent="Mozilla/5.0 (Windows NT 10.0)")
    choose(windows, "GTX 1080")
    windows.select_option("#chips select", "528")
    assert windows.url == link("GeForce GTX 1080@528", package="torch", platform="win-64")
    assert commands(visit(windows.url)) == commands(windows) != []


def test_links_of_earlier_releases_open(visit):
    page = visit(link("V100@535, 4090", driver="570", python="3.11", package="PyTorch", filter="x"))
    assert chips(page) == ["Tesla V100", "GeForce RTX 4090"]
    assert commands(page) == advised_by_which("torch", ["V100@535", "4090@570"], "3.11", "linux-64")
    for odd in link("RTX 3090 / GTX 1080"), link("T4", driver="12.4"), link("T4", package="none"):
        page = visit(odd)
        assert commands(page) == []
        assert page.locator("#answer .held").count() == 1


def test_no_command_is_offered_for_a_build_that_fails(visit):
    page = visit(link("GeForce GTX 1080"))
    page.locator(".build button").first.click()
    expect(page.locator(".opened")).to_contain_text("no code for sm_61")
    assert page.locator(".opened .command").count() == 0
    expect(page.locator("#matrix")).to_contain_text("not examined")  # declared builds are there


def test_a_card_that_comes_only_with_arm_gets_no_answer_for_x86(visit):
    page = visit(link("Tesla T4", "GH200"))
    answers = page.locator("#answer .panel").all_inner_texts()
    assert ["Linux on Arm" in each for each in answers] == [False, True]
    page.click("#overview summary")
    expect(page.locator("[data-project=torch]")).to_have_attribute("data-kind", "several")


def test_an_old_build_by_jit_is_not_green_and_names_the_better_python(visit):
    page = visit(link("H100", python="3.7"))
    assert page.locator("#answer .best").count() == 0
    expect(page.locator("#answer")).to_contain_text(re.compile(r"(With|it is for) Python 3\.1"))


def test_the_overview_says_nothing_until_there_is_a_card_and_agrees_with_the_answer(visit):
    page = visit(PAGE)
    page.click("#overview summary")
    expect(page.locator("#projects")).to_have_text("Choose your cards above first.")
    for card in "K80", "RTX 5090":
        page.goto(link(card))
        rows = page.locator("[data-project]")
        expect(rows.first).to_be_visible()
        for name, kind in rows.evaluate_all(
            "(all) => all.map((e) => [e.dataset.project, e.dataset.kind])"
        ):
            runs = bool(advised_by_which(name, [card], "", "linux-64"))
            assert (kind in ("newest", "older")) == runs, (card, name)


def test_focus_scroll_and_open_rows_survive_typing(visit):
    page = visit(link("Tesla T4"), width=390)
    page.locator(".build button").nth(12).click()
    expect(page.locator(".opened")).to_be_in_viewport()
    expect(
        page.locator(".opened").locator("xpath=preceding-sibling::tr[1]").locator(".chosen")
    ).to_be_in_viewport()
    scrolled = page.evaluate("byId('matrix').scrollTop")
    page.type("#search", "rtx")
    expect(page.locator("#search")).to_be_focused()
    assert page.locator(".opened").count() == 1
    assert page.evaluate("byId('matrix').scrollTop") == scrolled


def test_by_keyboard_from_a_card_to_the_clipboard_with_no_history(visit):
    page = visit(PAGE)
    length = page.evaluate("history.length")
    page.keyboard.press("Tab")
    page.keyboard.type("v100")
    for key in "Enter", "Shift+Tab", "Shift+Tab":
        page.keyboard.press(key)
    page.keyboard.type("580")
    expect(page.locator("#chips select")).to_be_focused()
    assert "%40580" in page.url
    for key in *["Tab"] * 3, "ArrowDown", "ArrowUp", *["Tab"] * 3, "Enter":
        page.keyboard.press(key)
    expect(page.locator("#answer .command button")).to_have_text("Copied")
    assert [page.evaluate("navigator.clipboard.readText()")] == commands(page)
    assert page.evaluate("history.length") == length


def test_index_html_alone_answers_for_pytorch_and_a_failed_load_can_be_tried_again(visit, tmp_path):
    shutil.copy(PROJECT / "reports/index.html", tmp_path)
    page = visit(f"{(tmp_path / 'index.html').as_uri()}#gpu=H100")
    assert len(commands(page)) == 1
    page.select_option("#package", "vllm")
    expect(page.locator("#answer")).to_contain_text("could not be loaded")
    assert page.locator(".build").count() == 0
    shutil.copytree(PROJECT / "reports/page", tmp_path / "page")
    page.click("text=Try again")
    expect(page.locator("#answer .command code")).to_contain_text("vllm==")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 390])
def test_it_fits_the_screen_and_axe_finds_nothing(visit, width, scheme):
    page = visit(link("GeForce GTX 1080@535", "GeForce RTX 5090@570"), width, color_scheme=scheme)
    page.click("#overview summary")
    page.locator(".build button").nth(2).click()
    expect(page.locator("[data-project]").first).to_be_visible()
    page.screenshot(path=PROJECT / f"screenshots/{width}-{scheme}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for typed in "", "rtx 30":
        page.fill("#search", typed)
        assert [each["id"] for each in Axe().run(page).response["violations"]] == []


def test_markup_in_a_package_name_stays_text(visit, site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_0.conda", AMPERE)
    site.table(mirror)
    for path in site.root.glob("data/summary/*.json"):
        path.write_text(
            path.read_text().replace('"2.0"', '"2.0</script><img src=x onerror=alert(1)>"')
        )
    assert site.run("report").status == 0
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=A100")
    page.select_option("#source", "conda-forge")
    expect(page.locator("#matrix")).to_contain_text("<img src=x")


def test_many_builds_are_shown_some_at_a_time(visit, site):
    scale.fill(site.root, 2000)
    assert site.run("table", "--offline").status == 0
    page = visit((site.root / "reports/index.html").as_uri() + "#gpu=H100")
    assert len(commands(page)) == 1
    assert page.locator(".build").count() == 25
    page.click("#more")
    expect(page.locator(".build button").nth(25)).to_be_focused()


def test_the_scripts_pass_the_linter(program, tmp_path):
    (tmp_path / "page.js").write_text(files.script())
    rules = {"recommended": True, "correctness": {"noUndeclaredVariables": "error"}}
    (tmp_path / "biome.json").write_text(json.dumps({"linter": {"rules": rules}}))
    command = [program("biome"), "lint", "--error-on-warnings", "page.js"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
