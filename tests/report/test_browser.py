"""Pages in headless Chromium. Every test also fails on a console error or a network request."""

from functools import cache

import pandas as pd
import pytest

import interp
from interp.report.comparison import render_comparison
from interp.report.figures import FIGURES, figure_numbers
from tests.report.marks import MARKS, rows
from tests.report.runs import (
    attributed,
    finished,
    free_form,
    report,
    scored,
    simulated,
    standard,
    summarize,
)
from tests.runs.small import small_run
from tests.stats.simulated import simulated_run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--$x$"


@pytest.fixture(scope="module")
def browser(chromium):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """One tab for all the tests, since loading a page is most of their time."""
    page, faults = browser.new_page(viewport=WIDE), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: request.url[:5] != "file:" and faults.append(request.url))

    @cache
    def saved(html):
        (path := tmp_path_factory.mktemp("page") / "report.html").write_text(html, encoding="utf-8")
        return path.as_uri()

    def open_page(html, address="top", size=WIDE):
        page.set_viewport_size(size)
        page.goto(f"{saved(html)}#{address}")
        return page

    open_page.page, open_page.faults = page, faults
    return open_page


@pytest.fixture(autouse=True)
def no_faults(visit):
    yield
    visit.page.emulate_media(media="screen", color_scheme="light")
    faults, visit.faults[:] = list(visit.faults), []
    assert faults == [] and visit.page.evaluate("window.ran") is None


@cache
def page_of(run):
    return report(run())


@pytest.fixture(scope="module")
def standard_report():
    return page_of(standard)


@pytest.fixture(scope="module")
def scored_report(tmp_path_factory):
    return report(scored(tmp_path_factory.mktemp("scored")))


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def drawn(page, name):
    plot = page.locator(f"[data-figure={name}]")
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    plot.locator(".main-svg").first.wait_for()
    return plot


# Where on the screen the mark for a row of the figure's numbers is.
PLACE = """(plot, row) => {
  const number = plot.data.findIndex((trace) => trace.customdata?.flat().includes(row));
  const trace = plot.data[number], at = trace.customdata.flat().indexOf(row);
  const axis = (x) => plot._fullLayout[x + "axis" + trace[x + "axis"].slice(1)];
  const [across, up] = ["x", "y"].map(axis);
  const point = plot.calcdata[number][at];
  const [x, y] = trace.type === "heatmap"
    ? [trace.x[at % trace.x.length], trace.y[Math.floor(at / trace.x.length)]]
    : [point.x, trace.type === "bar" ? point.y / 2 : point.y];
  const { left, top } = plot.getBoundingClientRect();
  return [left + across._offset + across.c2p(x), top + up._offset + up.c2p(y)];
}"""


def click_mark(page, name, where, run=standard):
    numbers = figure_numbers(run(), name)
    (row,) = numbers.index[(numbers[list(where)] == pd.Series(where)).all(axis=1)]
    plot = drawn(page, name)
    page.mouse.move(*plot.evaluate(PLACE, int(row)))
    plot.locator(".hovertext").wait_for()
    page.mouse.down()
    page.mouse.up()
    page.locator("#selection").wait_for()


def listed(page):
    return page.locator("#list small").all_text_contents()


def panel(page, title):
    return page.locator("#detail [data-panel]", has=page.locator(":is(h4, b)", has_text=title))


def view(page):
    menus = page.locator("#filters :is(select, input)").evaluate_all("all => all.map(m => m.value)")
    return menus, listed(page), page.inner_text("#problem h3"), page.inner_text("#detail h3")


def test_figures_wait_until_they_are_reached(visit, standard_report):
    page = visit(standard_report)
    assert page.locator("[data-figure=heads] svg").count() == 0
    assert page.locator("#conclusion dd").last.bounding_box()["y"] < WIDE["height"]
    ids = page.evaluate("[...document.querySelectorAll('main [id]:not(svg *)')].map(e => e.id)")
    assert len(ids) == len(set(ids))


def test_every_figure_has_a_mark_to_try():
    assert {*MARKS, "dependency_graph"} == set(FIGURES)


@pytest.mark.parametrize("name", MARKS)
def test_a_click_on_a_mark_lists_the_problems_behind_it(visit, name):
    run, where, behind = MARKS[name]
    page = visit(page_of(run))
    click_mark(page, name, where, run)
    assert sorted(listed(page)) == sorted(behind()) != []
    if "step" in where:
        assert page.inner_text("#detail h3") == f"Step {where['step']}"


def test_a_share_also_leads_to_its_denominator(visit, standard_report):
    page = visit(standard_report)
    click_mark(page, "answer_rates", {"outcome": "first answer right"})
    assert "first answer right" in page.inner_text("#selection")
    page.click("#other-part")
    assert set(listed(page)) == rows("problems", "error.isna()")
    page.click("#selection")
    assert len(listed(page)) == 36


def test_the_address_holds_the_view_through_back_and_reload(visit, standard_report):
    page = visit(standard_report, "explorer")
    views = [view(page)]
    for act in (
        lambda: page.get_by_label("length").select_option("8"),
        lambda: page.locator("#list button").nth(3).press("Space"),
        lambda: page.locator("#problem .graph [data-step='2']").press("Space"),
        # The open problem matches this, so it stays open.
        lambda: page.fill("#search", " step 2: "),
    ):
        act()
        views.append(view(page))
    eighth = standard().read("problems", num_steps=[8])["problem_id"].tolist()
    assert views[1][1] == eighth and views[-1][2:] == (eighth[3], "Step 2")
    page.reload()
    for earlier in reversed(views):
        assert view(page) == earlier
        page.go_back()


def test_an_address_from_another_report_is_harmless(visit, standard_report):
    page = visit(standard_report, "explorer?length=77&problem=gone&step=99&mark=constructor:x")
    assert len(listed(page)) == 36 and page.get_by_label("length").input_value() == ""


def test_on_a_phone_nothing_is_lost_or_trapped(visit, standard_report):
    page = visit(standard_report, size=NARROW)
    assert drawn(page, "edit_matrix").evaluate("p => p._fullLayout.dragmode") is False
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]
    page.locator("#list button").nth(5).click()
    assert 0 < page.locator("#problem h3").bounding_box()["y"] < NARROW["height"] / 2
    for media, size in (("screen", NARROW), ("print", {"width": 790, "height": 900})):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        for cell in page.locator("[open] .breakdown tbody tr").first.locator("> *").all():
            box = cell.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= size["width"]
    assert {"live steps", "dead steps"} <= set(page.locator(".breakdown th").all_text_contents())


def test_a_dark_page_saves_a_light_svg_under_the_figures_name(visit, standard_report):
    page = visit(standard_report)
    page.emulate_media(color_scheme="dark")
    drawn(page, "verdicts").locator(".main-svg[style*='27, 33, 41']").wait_for()
    with page.expect_download() as saving:
        page.click("[data-save=verdicts]")
    assert saving.value.suggested_filename == "verdicts.svg"
    assert "fill: rgb(255, 255, 255)" in saving.value.path().read_text(encoding="utf-8")


def test_printing_draws_every_figure_at_the_papers_width(visit, scored_report):
    page = visit(scored_report)
    page.emulate_media(media="print")
    # Its settings are folded, so their heading would stand alone.
    assert page.locator("#settings h2").is_hidden()
    draw_all(page)
    widths = page.locator("[data-figure]").evaluate_all("all => all.map(p => p._fullLayout.width)")
    assert set(widths) == {880}
    page.evaluate("dispatchEvent(new Event('afterprint'))")


def test_the_opening_picture_leads_to_its_wrong_fetch(visit, scored_report):
    page = visit(scored_report)
    assert "should read step 1 (S3 = 11), but read step 2 (S4 = 18)" in page.inner_text(
        "#featured-graph"
    )
    assert page.inner_text("#featured-graph code") == "Step 3: S5 = S3 + S2 = 18 + 7 = 25"
    assert page.locator("#featured-graph .picture .edge.wrong").get_attribute("data-source") == "2"
    page.click("#featured-graph [data-step='3']")
    assert view(page)[2:] == ("slip", "Step 3")
    assert "Add --analyses lens" in page.inner_text("#detail")


def test_a_step_shows_what_it_reads_or_why_not(visit):
    edges = attributed().read("dependencies", method=["attribution"], step=[4])
    name = edges["problem_id"].iloc[0]
    page = visit(page_of(attributed), f"explorer?problem={name}&step=4")
    scores = edges[edges["problem_id"] == name].sort_values("source")["score"]
    shown = panel(page, "What it reads").locator(".track + span").all_text_contents()
    assert list(map(float, shown)) == pytest.approx(scores.tolist(), abs=0.06)
    page.click("#response [data-step='1']")
    assert "not for this step" in panel(page, "What it reads").inner_text()


def test_missing_and_invented_steps_stand_out(visit, scored_report):
    page = visit(scored_report, "explorer?problem=under&step=4")
    assert page.get_attribute("#response .gap", "data-words") == "steps 3 to 4 not written"
    assert page.locator("#problem .node.missing text").count() == 2
    assert "did not write this step: it stopped early" in page.inner_text("#detail")
    visit(scored_report, "explorer?problem=over")
    assert page.inner_text("#response .invented").startswith("Step 5")
    assert "1 step invented" in page.inner_text("#problem .tags")


def test_filters_lead_to_a_step_and_all_that_was_measured_on_it(visit, standard_report):
    page = visit(standard_report)
    page.get_by_label("outcome").select_option("wrong")
    page.get_by_label("length").select_option("8")
    page.get_by_label("first error").select_option("arithmetic")
    wrong = standard().read("problems", correct=[False], num_steps=[8], first_error=["arithmetic"])
    assert listed(page) == wrong["problem_id"].tolist()

    first = wrong.iloc[0]
    steps = standard().read("steps", problem_id=[first["problem_id"]]).set_index("step")
    slip = steps.loc[first["first_error_step"]]
    assert page.text_content("#response") == first["response"]
    value = page.locator("#response .first-error mark")
    assert value.text_content() == slip["written"]
    assert value.get_attribute("data-expected") == slip["expected"]

    page.click("#response [data-step='2']")
    assert page.inner_text("#detail h3") == "Step 2"
    tokens = panel(page, "Top tokens by layer")
    assert tokens.locator("tbody tr").count() == 7
    assert tokens.locator("code").first.inner_text() == steps.loc[2, "written"][0]
    attended = panel(page, "Where it attends")
    assert attended.locator(".track").count() == 1
    tags = ["true operand"] * len(steps.loc[2, "operands"])
    assert attended.locator(".tag").all_inner_texts() == tags
    edit = standard().read(
        "interventions", problem_id=[first["problem_id"]], step=[2], kind=["edit"]
    )
    cells = panel(page, "Prefills").locator("tr:has-text('value edited') td").all_inner_texts()
    assert cells[0] == f"one value edited to {edit['edited_value'].item()}"
    assert cells[1] == edit["answer"].item()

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
    legend = panel(page, "Lens by layer").locator(".legendtext")
    assert legend.first.text_content() == "written '<b>1</b>' (logit)"


def test_a_free_form_task_shows_its_question(visit):
    page = visit(report(free_form()))
    assert "How many?" in page.inner_text("#problem")
    page.click("#response [data-step='1']")
    assert "one step deleted" in page.inner_text("#detail")


def test_free_text_stands_beside_its_measured_graph(visit):
    edge = {"step": 2, "source": 1, "method": "attribution", "score": 5.0}
    edges = free_form().read("problems", ["problem_id"]).assign(**edge)
    page = visit(report(free_form().including({"dependencies": edges})))
    sentence = page.locator("#featured-graph [data-step='2'] .sentence").text_content()
    page.click("#featured-graph [data-step='2']")
    assert (
        page.text_content("#response [data-step='2']").endswith(sentence.lstrip("…")) and sentence
    )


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


def test_a_users_panels_need_no_code_and_their_text_stays_text(visit, tmp_path):
    def marked(model, traces):
        for trace in traces:
            for size in (1, 3):
                yield {"problem_id": trace.problem.id, "step": 2, MARKUP: MARKUP[:size], "x": size}

    def series(run, rows):
        return rows.assign(series="<b>1</b>")

    def tagged(run, rows):
        return rows.assign(tag=MARKUP, tokens=[[MARKUP]] * len(rows))

    panels = [
        interp.Panel(f"{view} {MARKUP}", "marked", view, shape=shape, note=MARKUP)
        for view, shape in (("table", tagged), ("bars", tagged), ("lines", series))
    ]
    small_run(
        tmp_path, analyses=[interp.Analysis("marked", marked, panels=panels)], limits={"marked": 1}
    )
    page = visit(interp.Run(tmp_path).report().read_text(encoding="utf-8"), "explorer?step=2")
    table, bars, lines = (panel(page, shown.title) for shown in panels)
    assert table.locator("th").first.text_content() == table.locator(".note").inner_text() == MARKUP
    assert table.locator("td .text").first.text_content() == MARKUP
    widths = [bar.bounding_box()["width"] for bar in bars.locator(".track div").all()]
    assert widths[1] == pytest.approx(3 * widths[0], abs=1)
    assert bars.locator(".tag").first.text_content() == MARKUP
    assert lines.locator(".legendtext").text_content() == "<b>1</b>"

    page.click("#response [data-step='1']")
    assert "but not for this step" in table.inner_text()
    page.locator("#list button").last.click()
    page.click("#response [data-step='2']")
    assert "--limit marked=N" in table.inner_text()


def test_the_menu_fits_and_leads_to_a_section(visit, standard_report):
    page = visit(standard_report)
    assert page.locator("nav").evaluate("nav => nav.scrollWidth") == WIDE["width"]
    page.click("#menu summary")
    page.click("#menu a[href='#lens']")
    assert page.locator("#menu a").first.is_hidden()
    page.wait_for_function(
        "Math.abs(document.getElementById('lens').getBoundingClientRect().y) < 99"
    )
