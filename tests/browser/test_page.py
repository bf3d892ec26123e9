"""The HTML report in Chromium and Firefox, driven as a person would.

    FLOWPROBE_BINARY=target/debug/flowprobe pytest tests/browser

Needs DaCe, Selenium, `chromium` with `chromedriver`, and `firefox` with `geckodriver`.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

ROOT = Path(__file__).parents[2]
MACHINE = {
    "host": "node",
    "threads": 2,
    "peak_gflop_per_s": 100,
    "team_ns": 100,
    "bandwidth": [{"bytes": 1e4, "gb_per_s": 900}, {"bytes": 1e6, "gb_per_s": 300}, {"bytes": 1e9, "gb_per_s": 5}],
}
SOURCE = """import dace

N = dace.symbol("N")


@dace.program
def step(a: dace.float64[N], b: dace.float64[N]):  # </script><b>é</b>
    for _ in range(40):
        b[:] = 0.5 * a + 0.25 * b * b - a * b
        a[:] = (a + b) * 0.5 - b / 3.0 + 0.1


step.to_sdfg().save("model.sdfg")
"""


def flowprobe(folder: Path, *arguments: object) -> str:
    command = [os.path.abspath(os.environ["FLOWPROBE_BINARY"]), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="session")
def pages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("pages")
    (folder / "machine.json").write_text(json.dumps(MACHINE))
    (folder / "model.py").write_text(SOURCE, encoding="utf-8")
    subprocess.run([sys.executable, "model.py"], cwd=folder, check=True)
    for name, size in (("model", 500_000), ("small", 1000)):
        providers = ("-i", "auto", "-i", "timer", "-i", "memory")
        flowprobe(folder, "run", "model.sdfg", f"-DN={size}", *providers, "--report", name)
    sizes = ("-DM=500", "-DN=500", "-DT=40")
    flowprobe(folder, "run", ROOT / "examples/shallow_water.sdfg", *sizes, "-i", "timer", "--report", "water")
    gpu = ("--emulate", "-DN=100000", "-i", "timer", "-i", "gpu-events", "--report", "gpu")
    flowprobe(folder, "run", ROOT / "fixtures/measure/gpu_sites.sdfgz", *gpu)
    for name in ("model", "water", "gpu"):
        flowprobe(folder, "report", name, "--machine", "machine.json", "--format", "html", "-o", f"{name}.html")
    flowprobe(folder, "diff", "small", "model", "--format", "html", "-o", "diff.html")
    return folder


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request: pytest.FixtureRequest) -> Iterator[Any]:
    options: Any
    driver: Any
    if request.param == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # Chromium's sandbox refuses to run as root.
        for flag in ("--headless", "--disable-background-networking", *["--no-sandbox"] * (os.getuid() == 0)):
            options.add_argument(flag)
        driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox")
        options.add_argument("--headless")
        driver = webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))
    yield driver
    driver.quit()


class Page:
    def __init__(self, browser: Any, path: Path, width: int = 1500) -> None:
        self.browser = browser
        browser.set_window_size(width, 1100)
        browser.get("about:blank")
        browser.get(path.as_uri())

    def one(self, selector: str) -> Any:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector: str, expression: str = "node.textContent") -> list[Any]:
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return list(self.browser.execute_script(script, selector))

    def choose(self, provider: str) -> None:
        Select(self.one("#provider")).select_by_value(provider)

    def press(self, *keys: str) -> Any:
        for key in keys:
            self.browser.switch_to.active_element.send_keys(key)
        return self.browser.switch_to.active_element

    def view(self) -> tuple[Any, ...]:
        controls = (self.one(name).get_property("value") for name in ("#provider", "#search"))
        return (*controls, self.each("th[aria-sort]"), self.one("#unit").text, self.each("#table [data-region]"))


def test_memory_is_shown_as_in_the_terminal(browser: Any, pages: Path) -> None:
    shown = Page(browser, pages / "model.html").each("#sections")[0].splitlines()
    table = flowprobe(pages, "report", "model", "--all").splitlines()
    assert any("host peak" in line for line in shown) and len(shown) > 5
    assert set(shown) <= set(table)


def test_the_provider_and_its_figures_agree_after_back(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "gpu.html")
    first = page.view()
    page.choose("gpu-events (emulated GPU)")
    chosen = page.view()
    browser.get((pages / "model.html").as_uri())
    browser.back()
    assert page.view() == chosen and chosen[4] != first[4]


def test_the_view_survives_a_reload_and_back_undoes_each_step(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html")
    views = [page.view()]
    page.one("#search").send_keys("Mult")
    views.append(page.view())
    page.one('th[data-key="self_ns"]').click()
    views.append(page.view())
    page.one("#table tbody tr:nth-child(5) td").click()
    last, address = page.view(), browser.current_url
    assert len({repr(view) for view in [*views, last]}) == 4
    browser.refresh()
    assert page.view() == last
    for view in reversed(views):
        browser.back()
        assert page.view()[:4] == view[:4]
    browser.get("about:blank")
    browser.get(address)
    assert page.view() == last


def test_the_filter_and_the_selection_stay_with_another_provider(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html")
    page.one("#search").send_keys("_Add__map")
    page.one("#table tbody tr:nth-child(3) td").click()
    before = page.one("#table .selected").get_attribute("title").splitlines()[0], page.one("#unit").text
    page.choose("timer (host clock)")
    assert page.view()[1] == "_Add__map"
    assert (page.one("#table .selected").get_attribute("title").splitlines()[0], page.one("#unit").text) == before


def test_tab_reaches_every_view(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html")
    page.one("#provider").send_keys(Keys.SHIFT)
    owner = "return arguments[0].closest('thead') ? 'headings' : arguments[0].parentNode.closest('[id]')?.id"
    reached = {browser.execute_script(owner, page.press(Keys.TAB)) for _ in range(14)}
    assert {"answers", "source", "graph", "flame", "headings", "table", "roofline"} <= reached


@pytest.mark.parametrize("view", ["#answers", "#source", "#flame", "#table tbody", "#roofline", "#graph"])
def test_arrows_and_enter_select(browser: Any, pages: Path, view: str) -> None:
    page = Page(browser, pages / "model.html")
    browser.execute_script("arguments[0].focus()", page.one(f'{view} [tabindex="0"]'))
    keys = webdriver.ActionChains(browser)
    keys.send_keys(Keys.HOME, Keys.ARROW_DOWN).perform()
    region = browser.switch_to.active_element.get_attribute("data-region")
    keys.send_keys(Keys.ENTER).perform()
    assert page.one("#table .selected").get_attribute("data-region") == region
    assert browser.switch_to.active_element.get_attribute("data-region") == region


def test_a_heading_sorts_by_key(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html")
    page.one('th[data-key="id"]').send_keys(Keys.END)
    assert page.press(Keys.ENTER).get_attribute("aria-sort") == "descending"


def test_points_are_labelled_and_lie_under_their_own_roofs(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "water.html")
    labels = page.each("#roofline .label", "node.getBoundingClientRect().y")
    assert len(labels) == len(page.each("#roofline circle")) == 3
    assert all(below - above >= 11 for above, below in zip(labels, labels[1:]))
    assert "Not drawn (no operations): " in page.one("#not-drawn").text
    regions = json.loads(page.each("#data")[0])["regions"]
    points = [own["point"] for own in regions if isinstance(own["point"], dict)]
    roofs = page.each("#roofline .roof", "Number(node.dataset.roof)")
    assert points and all(point["roof"] in roofs and point["y"] < point["x"] * point["roof"] for point in points)


def test_an_emulated_run_has_the_terminals_caveats(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "gpu.html")
    table = " ".join(flowprobe(pages, "report", "gpu").split())
    legend = page.each("#legend li")
    assert any(line.startswith("^") for line in legend) and all(line in table for line in legend)
    assert any(" ^ " in label for label in page.each("#table td:first-child"))
    page.choose("gpu-events (emulated GPU)")
    assert "GB/s" not in page.each("th") and not page.each("#roofline circle")


@pytest.mark.parametrize("pattern", ["*Mult*", "_?ub__map", "mult", "py:9"])
def test_the_filter_is_that_of_the_command_line(browser: Any, pages: Path, pattern: str) -> None:
    page = Page(browser, pages / "model.html")
    browser.execute_script("document.getElementById('table').style.cssText = 'flex: none; height: 9000px'")
    page.one("#search").send_keys(pattern)
    listed = flowprobe(pages, "report", "model", "--provider", "auto", "--filter", pattern, "--format", "json")
    expected = [region["id"] for region in json.loads(listed)["regions"]]
    assert page.each("#table [data-region]", "Number(node.dataset.region)") == expected
    assert bool(page.each("#no-rows")[0]) == (not expected)


def test_no_figure_is_cut_in_a_narrow_window(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html", width=1024)
    for provider in page.each("#provider option"):
        page.choose(provider)
        assert not any(
            page.each("#table :is(td, th):not(:first-child), #table, html", "node.scrollWidth > node.clientWidth")
        )


def test_the_source_is_text_with_shares_and_follows_the_advice(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "model.html")
    assert page.each("#source code") == SOURCE.splitlines() and not page.each("b")
    assert sum(float(share[:-1]) for share in page.each("#source span") if share) == pytest.approx(100, abs=2)
    advice = page.one("#answers p")
    advice.click()
    assert f"model.py:{page.one('#source .selected').get_attribute('data-line')}: " in advice.text
    assert advice.text in page.each("#source p")


def test_a_diff_shows_the_changes(browser: Any, pages: Path) -> None:
    page = Page(browser, pages / "diff.html")
    assert "The runs differ in their sizes: N=1000, then N=500000." in page.each("#findings li")
    assert "change" in page.each("th") and any("slower" in change for change in page.each("#source em"))
