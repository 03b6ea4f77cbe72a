"""Pages in headless Chromium. Every test also fails on a console error or a network request."""

import pytest

from interp.analyses.results import summarize
from interp.report.comparison import render_comparison
from tests.report.runs import finished, free_form, report, simulated, standard
from tests.stats.simulated import simulated_run

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--$x$"


@pytest.fixture(scope="module")
def browser(chromium):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def standard_report():
    return report(standard())


@pytest.fixture
def visit(browser, tmp_path):
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    path = tmp_path / "report.html"
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))

    def open_page(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    assert page.evaluate("window.ran") is None
    page.close()
    assert faults == []


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def click_mark(page, name, selector):
    plot = page.locator(f"[data-figure={name}]")
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    box = plot.locator(selector).first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    plot.locator(".hovertext").wait_for()
    page.mouse.down()
    page.mouse.up()
    page.locator("#selection").wait_for()


def listed(page):
    return page.locator("#list small").all_text_contents()


def test_figures_wait_until_they_are_reached_or_printed(visit, standard_report):
    page = visit(standard_report)
    assert page.locator("[data-figure=heads] svg").count() == 0
    draw_all(page)
    assert page.locator("[data-figure]:empty").count() == 0
    ids = page.evaluate("[...document.querySelectorAll('main [id]:not(svg *)')].map(e => e.id)")
    assert len(ids) == len(set(ids))


def test_a_click_on_a_mark_lists_the_problems_behind_it(visit, standard_report):
    page = visit(standard_report)
    click_mark(page, "accuracy_by_length", ".point")
    behind = standard().read("problems", num_steps=[3], look_back=[1])
    assert listed(page) == behind["problem_id"].tolist()
    page.click("#selection")
    assert len(listed(page)) == 36

    click_mark(page, "under_causes", ".point")
    behind = standard().read("problems", under_cause=["stopped_early"])
    assert listed(page) == behind["problem_id"].tolist()
    page.click("#selection")

    click_mark(page, "lens_by_step", ".hm image")
    step = page.inner_text("#detail h3")
    assert step in ("Step 4", "Step 5")
    assert listed(page) == list(
        standard().read("lens", step=[int(step[-1])])["problem_id"].unique()
    )


def test_filters_lead_to_a_step_and_all_that_was_measured_on_it(visit, standard_report):
    page = visit(standard_report)
    page.get_by_label("outcome").select_option("wrong")
    page.get_by_label("length").select_option("8")
    page.get_by_label("first error").select_option("arithmetic")
    rows = standard().read("problems", correct=[False], num_steps=[8], first_error=["arithmetic"])
    assert listed(page) == rows["problem_id"].tolist()

    first = rows.iloc[0]
    steps = standard().read("steps", problem_id=[first["problem_id"]]).set_index("step")
    slip = steps.loc[first["first_error_step"]]
    assert page.text_content("#response") == first["response"]
    value = page.locator("#response .first-error mark")
    assert value.text_content() == slip["written"]
    assert value.get_attribute("data-expected") == slip["expected"]

    page.click("#response [data-step='2']")
    assert page.inner_text("#detail h3") == "Step 2"
    assert page.locator("#step-lens tbody tr").count() == 7
    assert page.locator("#step-lens code").first.inner_text() == steps.loc[2, "written"][0]
    assert page.locator("#detail .bar.operand").count() == len(steps.loc[2, "operands"]) == 1
    edit = standard().read(
        "interventions", problem_id=[first["problem_id"]], step=[2], kind=["edit"]
    )
    cells = page.locator(".prefills tr", has_text="Value edited").locator("td").all_inner_texts()
    assert cells[:2] == [f"Value edited to {edit['edited_value'].item()}", edit["answer"].item()]

    page.fill("#search", "no such text")
    assert "None of the problems" in page.inner_text("#problem")


def test_one_problem_opens_on_itself_and_its_text_stays_text(visit):
    frames, info = simulated_run(1)
    lead = f"😀𝒳 {MARKUP}\n"
    problems, steps = frames["problems"], frames["steps"]
    problems["response"] = lead + problems["response"]
    problems[["answer_start", "answer_end"]] += len(lead)
    steps[["start", "end", "value_start", "value_end"]] += len(lead)
    problems["prompt"] = frames["interventions"]["continuation"] = MARKUP
    frames["answer_lens"]["text"] = "<b>1</b>"
    info["model"]["name"] = MARKUP
    page = visit(report(finished(frames, info)))

    assert page.locator("#response").bounding_box()["y"] < 400
    assert page.inner_text("h1") == MARKUP
    assert page.text_content("#response") == problems["response"].item()
    values = [*steps["written"].dropna(), problems["first_answer"].item()]
    assert page.locator("#response mark").all_text_contents() == values
    page.click("#response [data-step=answer]")
    assert page.locator("#step-lens .legendtext").first.text_content() == "written <b>1</b>"


def test_a_free_form_task_shows_its_question(visit):
    page = visit(report(free_form()))
    assert "How many?" in page.inner_text("#problem")
    page.click("#response [data-step='1']")
    assert "This step deleted" in page.inner_text("#detail")


def test_a_comparison_shows_run_names_as_text(visit):
    runs = {
        name: simulated(6, layers=3, model={"training_step": step})
        for step, name in enumerate(["base", MARKUP])
    }
    page = visit(render_comparison(runs, {name: summarize(run) for name, run in runs.items()}))
    draw_all(page)
    assert page.locator("[data-figure=compare_training]").count() == 1
    legend = page.locator("[data-figure=compare_attention] .legendtext")
    assert legend.all_text_contents() == list(runs)
