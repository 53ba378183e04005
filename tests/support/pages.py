"""Looking at web pages in headless Chromium."""
import sys

from harness import ROOT

sys.path.append(str(ROOT / "tools"))
from browser import chromium  # noqa: E402, F401

HOSTILE = "</script><script>window.hacked=1</script><!--<img src=x onerror=window.hacked=1>"


def texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent)")


def boxes(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')]"
                         ".map((e) => e.getBoundingClientRect().toJSON())")


def click(page, selector):
    page.evaluate(f"document.querySelector('{selector}').scrollIntoView({{block: 'nearest'}})")
    box = boxes(page, selector)[0]
    page.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
