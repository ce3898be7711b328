"""reports/index.html in real Chromium. Screenshots go to screenshots/."""

import random
import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

import archmatrix
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.hardware.reference import gpu_names
from support import scale, typed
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


GPUS = [
    *("K80", "GTX 1080", "V100", "T4", "4090", "NVIDIA A100-SXM4-80GB", "9.0", "B200", "5090"),
    *("Jetson Orin Nano", "Jetson Nano", "GH200", "DGX Spark", "MI300X", "RX 7900 XTX", "RX 6600"),
    *("V100@535", "H100@570", "MI50"),
]
GRID = {
    "driver": ["", "", "470.57.02", "535", "570", "580", "595"],
    "python": ["", "", "", "3.7", "3.10", "3.11", "3.12", "3.14", "3.15"],
    "platform": ["", "", "", "", "linux-64", "linux-aarch64", "win-64"],
    "source": ["", "", "", "", "pypi", "conda-forge"],
    "package": [
        *["torch"] * 8,
        *("torchvision", "vllm", "xformers", "bitsandbytes", "tensorflow", "triton"),
        *("jax", "cupy", "onnxruntime", "flashinfer-cubin"),
    ],
}
REPORTED = [
    {"gpu": "H100, V100, MI300X"},
    {"gpu": "DGX Spark, RTX 5090", "driver": "570"},
    {"gpu": "T4, Jetson Nano, MI300X"},
    {"gpu": "GTX 1080 Ti, 550"},
    {"gpu": "V100", "package": "jax"},
]
ASK = f"""async (hash) => {{
    history.replaceState(null, "", hash);
    restore();
    for (let waits = 0; !({LOADED}); waits++) {{
        if (waits > 1000) throw new Error(`the page never finished loading for ${{hash}}`);
        await new Promise((resolve) => setTimeout(resolve, 10));
    }}
    const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
    return {{
        commands: texts(".best code"),
        evidence: texts(".best .evidence"),
        notes: texts(".best .notes li").map((text) => text.toLowerCase().slice(0, -1)),
        remarks: texts("#answer .remark, #answer .apart"),
    }};
}}"""


def questions(number, seed):
    chance = random.Random(seed)
    yield from ({"package": "torch"} | each for each in REPORTED)
    for _ in range(number):
        gpus = chance.sample(GPUS, chance.choice([1, 1, 2, 3, 4]))
        yield {"gpu": ", ".join(gpus)} | {name: chance.choice(of) for name, of in GRID.items()}


def what_which_says(cli, question):
    """The first build under each heading, and every line that is about no one build."""
    options = [
        f"--{name}={value}" for name, value in question.items() if value and name != "package"
    ]
    said = {"commands": [], "evidence": [], "notes": [], "remarks": []}
    builds_under_heading = 0
    for line in filter(None, cli("which", question["package"], *options).out.splitlines()):
        if re.fullmatch("For .*:", line):
            builds_under_heading = 0
        elif re.match(r"\d+\. ", line):
            builds_under_heading += 1
            said["evidence"] += re.findall(r"\[(\w+)\]$", line) if builds_under_heading == 1 else []
        elif not line.startswith(" "):
            said["remarks"] += [] if "--all shows every verdict" in line else [line]
        elif builds_under_heading == 1 and line.startswith("   - "):
            said["notes"].append(line.removeprefix("   - ").lower())
        elif builds_under_heading == 1:
            said["commands"].append(line.strip())
    return said


@pytest.fixture
def committed_data(monkeypatch):
    monkeypatch.chdir(PROJECT)


def test_it_answers_as_which_does_over_a_grid(visit, cli, committed_data):
    page, numbers_of_commands = visit(PAGE), Counter()
    for question in questions(400, seed=13):
        expected = what_which_says(cli, question)
        assert page.evaluate(ASK, f"#{urlencode(question)}") == expected, question
        numbers_of_commands[min(len(expected["commands"]), 2)] += 1
    assert min(numbers_of_commands[number] for number in range(3)) > 20


ELSEWHERE_ON_THE_PAGE = """(name) => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const row = document.querySelector(`#every-rows [data-package="${name}"]`);
    const first = document.querySelector("#answer .panel");
    const marksOf = (row) => [...row.querySelectorAll(".chosen .mark")].map((e) => e.ariaLabel);
    return {
        advised: first.querySelector(".best h2")?.textContent.split(" ")[1] ?? null,
        remedy: first.querySelector("h2.remark")?.textContent ?? null,
        standing: row.dataset.standing,
        row: row.textContent,
        heads: all(".advised .chosen").map((e) => e.querySelector(".release")?.textContent ?? null),
        rows: all("tr.build").map((row) => [row.querySelector("button").textContent, marksOf(row)]),
    };
}"""


def test_the_matrix_and_every_package_agree_with_the_advice(visit):
    page, other = visit(PAGE), visit(PAGE)
    for question in questions(250, seed=21):
        link = f"#{urlencode(question | {'search': question['package']})}"
        page.evaluate(ASK, link)
        seen = page.evaluate(ELSEWHERE_ON_THE_PAGE, question["package"])
        assert (seen["standing"] in ("native", "jit", "older")) == bool(seen["advised"]), question
        if seen["standing"] != "unknown":
            assert (seen["advised"] or seen["remedy"].split(" To try")[0]) in seen["row"], question
        # With another package chosen, the row comes from the abridged data.
        other.evaluate(ASK, f"{link}&package=torch".replace("package=", "unused=", 1))
        abridged = other.evaluate(ELSEWHERE_ON_THE_PAGE, question["package"])
        assert (abridged["standing"], abridged["row"]) == (seen["standing"], seen["row"]), question
        if "," not in question["gpu"]:
            assert set(seen["heads"]) <= {seen["advised"]}, question
            ticked = [release for release, marks in seen["rows"] if {"native", "jit"} & {*marks}]
            assert seen["advised"] in ticked if seen["advised"] else not ticked, question


READ = """([gpu, driver]) => {
    history.replaceState(null, "", `#${new URLSearchParams({ gpu, driver })}`);
    restore();
    const cards = chosenQuery().cards.map((card) => [card.gpu.arch, card.driver?.version]);
    return {
        cards: cards.map((card) => card.filter(Boolean).join("@")).join(" "),
        hint: document.querySelector(".hints").textContent,
        answer: document.querySelector("#answer .for")?.textContent ?? "",
    };
}"""


def test_it_reads_what_people_type_as_the_command_does(visit):
    page = visit(PAGE)
    for text, cards in *typed.ONE_GPU, *typed.SEVERAL_GPUS:
        assert page.evaluate(READ, [text, ""])["cards"] == cards, text
    for text, message in typed.NOT_A_GPU:
        read = page.evaluate(READ, [text, ""])
        assert message in read["hint"], text
        assert read["answer"] == "", text
    for text, driver in typed.DRIVERS:
        assert f"on driver {driver}," in page.evaluate(READ, ["T4", text])["answer"], text
    for text in typed.NOT_A_DRIVER:
        read = page.evaluate(READ, ["T4", text])
        assert "not a driver" in read["hint"], text
        assert read["answer"] == "", text


def test_it_takes_the_gpu_names_that_the_command_takes(visit):
    names = [name for of_arch in gpu_names().values() for name in of_arch]
    names += ["rtx3060ti", "86", "Strix Halo", "980", "titan x", "RTX 4091", "h1000", "mi305"]

    def by_command(name):
        try:
            return find_gpu(name).arch
        except archmatrix.ArchmatrixError as error:
            return str(error)

    by_page = visit(PAGE).evaluate("(names) => names.map(findGpu)", names)
    for name, found in zip(names, by_page, strict=True):
        if "gpu" in found:
            assert found["gpu"]["arch"] == by_command(name), name
        else:
            offered = [card["name"] for card in found["choices"]]
            assert all(each in by_command(name) for each in offered), name
            assert bool(offered) == bool(re.search("did you mean|could be", by_command(name)))


def test_two_pasted_lines_are_two_cards(visit):
    page = visit(PAGE)
    page.evaluate("navigator.clipboard.writeText('NVIDIA H100\\nTesla V100\\n')")
    page.focus("#gpu")
    page.keyboard.press("Control+V")
    expect(page.locator("#answer .for").first).to_contain_text("H100 and Tesla V100")


def test_on_windows_the_platform_is_windows(visit):
    page = visit(f"{PAGE}#gpu=4090", user_agent="Mozilla/5.0 (Windows NT 10.0; Win64; x64)")
    expect(page.locator(".best")).to_contain_text("on win-64")
    expect(page.locator(".best code")).to_contain_text("+cu")
    expect(page.locator("#hint")).to_contain_text("WSL")


def test_index_html_alone_answers_for_pytorch_and_says_what_it_lacks(visit, tmp_path):
    page = visit(Path(shutil.copy(PROJECT / "reports/index.html", tmp_path)).as_uri() + "#gpu=T4")
    expect(page.locator(".best code")).to_contain_text("torch==")
    expect(page.locator("#every")).to_contain_text("needs the folder")


def test_a_link_is_followed_or_its_fault_is_named(visit):
    page = visit(f"{PAGE}#gpu=4090&python=3.14&platform=win-64&package=PyTorch")
    expect(page.locator(".best")).to_contain_text("on win-64")
    expect(page.locator("#python")).to_have_value("3.14")
    expect(visit(f"{PAGE}#package=jax-cuda12-plugin").locator("#package")).to_have_value("jax")
    page = visit(f"{PAGE}#gpu=4090&platform=os2")
    expect(page.locator("#hint")).to_contain_text("“os2”")
    expect(page.locator("#answer")).to_be_empty()


def test_typing_leaves_an_opened_build_open(visit):
    page = visit(f"{PAGE}#gpu=T4")
    page.locator("summary").first.click()
    page.wait_for_function("openedBuilds.size === 1")
    page.fill("#filter", "2")
    expect(page.locator("details[open]")).to_have_count(1)


def row_of(page, name):
    page.fill("#search", name)
    return page.locator(f'#every-rows [data-package="{name}"]')


def test_every_package_says_what_it_loses_or_what_to_change(visit):
    page = visit(f"{PAGE}#gpu=T4")
    expect(row_of(page, "vllm")).to_contain_text(re.compile("It loses its .*FlashAttention"))
    expect(row_of(page, "xgboost")).to_contain_text("It loses nothing")
    expect(row_of(page, "jax")).to_have_attribute("data-standing", "native")
    expect(page.locator("#every-rows tr")).to_have_count(1)
    page.fill("#driver", "470")
    expect(row_of(page, "vllm")).to_contain_text(re.compile("old driver.*update the driver to R"))
    page.select_option("#platform", "win-64")
    expect(row_of(page, "vllm")).to_contain_text("there are some for linux-64")


def test_the_picture_counts_the_rows_and_the_list_narrows_to_what_fails(visit):
    page = visit(f"{PAGE}#gpu=GTX+1080&failing=1")
    while page.locator("#every .more").is_visible():
        page.click("#every .more")
    standings = page.locator("#every-rows tr").evaluate_all(
        "(a) => a.map((e) => e.dataset.standing)"
    )
    ready, total = map(int, re.findall(r"\d+", page.inner_text("figcaption b")))
    assert 0 < len(standings) == total - ready
    assert not {"native", "jit"} & {*standings}


def test_back_returns_from_a_package_and_the_filter_is_near(visit):
    page = visit(f"{PAGE}#gpu=T4")
    row_of(page, "vllm").get_by_role("button").click()
    expect(page.locator(".best h2")).to_contain_text("vllm")
    page.go_back()
    expect(page.locator(".best h2")).to_contain_text("torch")
    page.focus("#source")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#filter")).to_be_focused()


def test_a_row_opens_to_what_the_build_holds(visit):
    page = visit(f"{PAGE}#filter=1.3.1")
    page.click("tr.build button")
    held = "Built for\\s*sm_37.*few kernels for\\s*sm_35.*Size\\s*\\d+ MB.*pip install torch==1.3.1"
    expect(page.locator(".holds")).to_contain_text(re.compile(held))


def test_a_build_whose_framework_lacks_the_card_is_not_ticked(visit):
    page = visit(f"{PAGE}#gpu=GTX+1080&filter=torchvision+0.23.0+pypi")
    assert page.locator("tr.build .chosen").all_text_contents() in (["fails"], ["\N{EN DASH}"])


@pytest.mark.parametrize(
    ("link", "way_on"),
    [
        ("filter=nonsense", "Clear the filter"),
        ("filter=onnx", "onnxruntime"),
        ("filter=2.8.0&python=3.7", "Any Python"),
        ("package=vllm&platform=win-64", "Show linux-64"),
    ],
)
def test_an_empty_matrix_offers_a_way_on(visit, link, way_on):
    page = visit(f"{PAGE}#{link}")
    page.locator("#matrix").get_by_role("button", name=way_on).click()
    expect(page.locator("tr.build").first).to_be_visible()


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
    ("words", "every_line", "some_line"),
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
        ("RTX 5090", r"^(?!2\.6\.)", "2.8.0"),
        ("5090", r"^(?!2\.6\.)", "2.8.0"),
        ("8.6", r"^(?!1\.0\.)", "2.8.0"),
        ("jax", r"^0\..*jax", "0.6.2"),
        ("onnxruntime", r"^1\.", "1.23.2"),
        ("torch>=2.8", r"^2\.(8|9|1\d)\.", "2.16.0"),
        ("torch >= 2.8, <2.10", r"^2\.[89]\.", "2.9.1"),
        ("conda forge", "conda-forge", "2.5.1"),
    ],
)
def test_the_matrix_can_be_filtered(visit, words, every_line, some_line):
    page = visit(PAGE)
    page.fill("#filter", words)
    page.wait_for_function(LOADED)
    lines = page.locator("#matrix tbody th").all_text_contents()
    assert all(re.search(every_line, line) for line in lines)
    assert any(some_line in line for line in lines)


@pytest.mark.parametrize(
    ("width", "scheme"), [(1280, "light"), (1280, "dark"), (375, "light"), (375, "dark")]
)
def test_it_fits_wide_and_narrow_screens(visit, width, scheme):
    page = visit(f"{PAGE}#gpu=GTX+1080&driver=580", width, color_scheme=scheme)
    page.locator("summary").first.click()
    page.locator("tr.build button").nth(2).click()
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
    rows_for_nvidia = page.locator("#matrix table").first.locator("tr.build")
    assert rows_for_nvidia.count() == 60
    for width in 1280, 375:
        page.set_viewport_size({"width": width, "height": 900})
        page.screenshot(path=PROJECT / f"screenshots/{width}-large.png", full_page=True)
    page.locator("#matrix .more").first.click()
    assert rows_for_nvidia.count() == 120
    loaded = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
    redrawn = page.evaluate(
        "(() => { const start = performance.now(); show(); return performance.now() - start })()"
    )
    print(f"loaded in {loaded:.0f} ms, redrawn in {redrawn:.0f} ms")
