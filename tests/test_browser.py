"""The HTML page in headless Chromium. It needs `chromium` and `chromedriver` on the PATH."""

import os
import re
import shutil

import pytest

import shapesmt

BROWSER, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (BROWSER and DRIVER), reason="chromium or chromedriver is not installed")
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
SPEC = """dim b in 1..4
dim h, w in 8..200
tensor x: float32[b, 4, h, w]
y = interpolate(max_pool2d(x, (2, 3)), scale_factor=(2, 3)) + x  # </pre><script>document.title = 1</script>
"""
# Each visible tick of the map, and the title of the cell beside it.
CELLS_AT_TICKS = """
const map = [...document.querySelectorAll('.map')].find(map => map.checkVisibility());
map.scrollIntoView();
const ticks = side => [...map.querySelectorAll(side + ' span')].filter(tick => tick.textContent);
return ticks('.ticks').flatMap(across => ticks('.side').map(up => {
  const x = across.getBoundingClientRect().left + 3, y = up.getBoundingClientRect().bottom - 3;
  return [+across.textContent, +up.textContent, document.elementFromPoint(x, y).title];
}));
"""


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    for flag in FLAGS + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture(scope="module")
def report():
    return shapesmt.Spec.from_text(SPEC).check()


@pytest.fixture
def show(browser, report, tmp_path):
    def show(markup=None, *, scheme="light", width=1100):
        (tmp_path / "page.html").write_text(markup or report.to_html(), "utf-8")
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((tmp_path / "page.html").as_uri())

    return show


def visible(browser, selector):
    return [element for element in browser.find_elements("css selector", selector) if element.is_displayed()]


def luminance(element, part):
    """As WCAG defines it."""
    channels = [int(n) / 255 for n in re.findall(r"\d+", element.value_of_css_property(part))[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def contrast(*luminances):
    return (max(luminances) + 0.05) / (min(luminances) + 0.05)


def test_the_page_loads_nothing_and_runs_nothing(browser, show):
    show()
    assert browser.execute_script(
        "return [performance.getEntriesByType('resource'), document.scripts.length]"
    ) == [[], 0]
    assert not browser.get_log("browser")
    assert "<script>document.title = 1</script>" in visible(browser, "pre")[0].text


@pytest.mark.parametrize("width", [360, 1100])
def test_the_cells_of_the_map_lie_at_their_ticks(browser, show, width):
    show(width=width)
    assert browser.execute_script("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")
    cells = browser.execute_script(CELLS_AT_TICKS)
    assert len(cells) >= 49
    for h, w, title in cells:
        first, last, row, state = re.match(r"h=(\d+)(?:\.\.(\d+))?, w=(\d+): (\w+)", title).groups()
        assert int(first) <= h <= int(last or first) and int(row) == w
        assert state == ("works" if h % 2 == 0 and w % 3 == 0 else "fails")


def test_a_pair_is_chosen_in_one_report_of_a_notebook_without_changing_another(browser, show, report):
    show("<!doctype html>" + report._repr_html_() * 2)
    browser.find_element("xpath", "//label[.='w by b']").click()
    captions = [caption.text for caption in visible(browser, "figure:has(.map) figcaption")]
    assert [re.findall(r"(\w)=\S+ (?:across|upwards)", text) for text in captions] == [["w", "b"], ["h", "w"]]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_reads_in_either_scheme_and_without_colour(browser, show, scheme):
    show(scheme=scheme)
    [body] = visible(browser, "body")
    background = luminance(body, "background-color")
    assert (background > 0.5) == (scheme == "light") and contrast(background, luminance(body, "color")) >= 7
    [key] = visible(browser, ".legend .works")
    looks = {}
    for state in ("works", "crashes", "rejected", "unserved", "unknown"):
        browser.execute_script("arguments[0].className = arguments[1]", key, state)
        looks[state] = key.value_of_css_property("background-image"), luminance(key, "background-color")
    assert len({mark for mark, _ in looks.values()}) == len(looks)
    assert contrast(looks["works"][1], looks["crashes"][1]) >= 4.5
