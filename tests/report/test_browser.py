"""Pages in headless Chromium. Every test also fails on a console error or a network request.

Loading a page is most of their time, so they share one tab, and the tests of a page stand together.
"""

from functools import cache
from unittest.mock import patch

import pandas as pd
import pytest

import interp
from interp.report.comparison import render_comparison
from interp.report.figures import FIGURES, available
from interp.report.page import render_report
from interp.stats.tables import Tables
from tests.report.marks import MARKS, rows
from tests.report.runs import (
    ODD,
    attributed,
    finished,
    free_form,
    mechanism,
    repaired,
    report,
    scored,
    simulated,
    standard,
    summarize,
)
from tests.runs.small import small_run, without_page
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
    page, faults = browser.new_page(viewport=WIDE, has_touch=True), []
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
def figures_of(run):
    """By name, each figure and its numbers, which the page and the tests of its marks share."""
    return {chart.name: (chart, numbers) for chart, numbers in available(run())}


@cache
def page_of(run):
    with patch("interp.report.page.available", return_value=figures_of(run).values()):
        return report(run())


@pytest.fixture(scope="module")
def standard_report():
    return page_of(standard)


@pytest.fixture(scope="module")
def odd_report(tmp_path_factory):
    """Odd responses, one that failed, and 500 more that are right."""
    tables = scored(tmp_path_factory.mktemp("scored"), **ODD)
    problems = tables.read("problems")
    plain = problems[problems["problem_id"] == "right"].filter(["correct", "num_steps"])
    more = pd.concat([plain] * 500).assign(problem_id=[f"p{n}" for n in range(500)])
    failed = pd.DataFrame([{"problem_id": "failed", "error": "The server answered 500."}])
    edges = pd.DataFrame(
        [("right", 2, 1, 0.0003), ("slip", 3, 1, -2), ("slip", 3, 2, 4), ("slip", None, 4, 3)],
        columns=["problem_id", "step", "source", "score"],
    )
    frames = {
        "problems": pd.concat([problems, more, failed], ignore_index=True),
        "steps": tables.read("steps"),
        "dependencies": edges.astype({"step": "Int64"}).assign(method="attribution"),
    }
    return render_report(Tables(frames, {}), summarize(tables))


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def unfolded(page, selector):
    node = page.locator(selector)
    node.evaluate("""node => {
      for (let n = node; n; n = n.parentElement) if (n.localName === "details") n.open = true;
      node.scrollIntoView({block: "center"});
    }""")
    return node


def drawn(page, name):
    plot = unfolded(page, f"[data-figure={name}]")
    plot.locator(".main-svg").first.wait_for()
    return plot


def saved_svg(page, name):
    with page.expect_download() as saving:
        unfolded(page, f"[data-save={name}]").click()
    assert saving.value.suggested_filename == f"{name}.svg"
    return saving.value.path().read_text(encoding="utf-8")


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


def row_of(name, where, run=standard):
    _, numbers = figures_of(run)[name]
    (row,) = numbers.index[(numbers[list(where)] == pd.Series(where)).all(axis=1)]
    return int(row)


def open_mark(visit, name, where=None, run=None):
    run, where = run or MARKS[name][0], where or MARKS[name][1]
    return visit(page_of(run), f"explorer?mark={name}:{row_of(name, where, run)}")


def in_view(page, selector):
    return 0 < page.locator(selector).bounding_box()["y"] < page.viewport_size["height"] - 100


def first_panel(page):
    return page.locator("#detail .panel").first.get_attribute("data-panel")


def listed(page):
    return page.locator("#list small").all_text_contents()


def panel(page, title):
    return page.locator("#detail [data-panel]", has=page.locator(":is(h4, b)", has_text=title))


def view(page):
    menus = page.locator("#filters :is(select, input)").evaluate_all("all => all.map(m => m.value)")
    return menus, listed(page), page.inner_text("#problem h3"), page.inner_text("#detail h3")


def test_every_figure_has_a_mark_to_try():
    assert {*MARKS, "dependency_graph"} == set(FIGURES)


def check_marks(visit, run):
    """Each figure that the page has lists the problems behind its mark."""
    page, left_out = visit(page_of(run)), set()
    for name, (its_run, where, behind) in MARKS.items():
        if its_run is run and page.locator(f"[data-figure={name}]").count():
            # A share of 0% lists none, and leads on to those that it counts.
            if not listed(open_mark(visit, name)):
                page.click("#other-part")
            assert sorted(listed(page)) == sorted(behind()) != [], name
            if "step" in where:
                assert page.inner_text("#detail h3") == f"Step {where['step']}", name
        elif its_run is run:
            left_out.add(name)
            _, numbers = figures_of(run)[name]
            cases = numbers["cases"][row_of(name, where, run)]
            hits = cases.problems if cases.hits is None else cases.problems[cases.hits]
            assert (set(hits) or set(cases.problems)) == behind(), name
    assert len(left_out) < 6, left_out


def test_the_marks_of_held_out_results(visit):
    check_marks(visit, mechanism)


def test_the_marks_of_attribution_and_a_heads_panel(visit):
    check_marks(visit, attributed)
    page = open_mark(visit, "fetch_heads")
    assert page.locator("#detail .chosen").first.inner_text().strip() == "2.1"
    best = attributed().read("fetch_heads").iloc[0]
    assert f">{best['layer']}.{best['head']}<" in saved_svg(page, "fetch_heads")


def test_a_mark_about_a_rerun_shows_the_reruns(visit):
    check_marks(visit, repaired)
    page = open_mark(visit, "repair")
    assert page.locator("#list b").all_inner_texts() == ["right"] * 7
    assert page.inner_text("#problem .rerun") == f"<i>guided</i> {listed(page)[0]}"
    page.get_by_role("button", name="original").click()
    assert page.text_content("#response") == repaired().read("problems")["response"][0]

    open_mark(visit, "repair", {"measure": "right answer", "condition": "unguided"})
    assert listed(page) == [] and page.locator("#problem").is_hidden()
    page.click("#other-part")
    assert len(listed(page)) == 10 and page.locator("#problem .rerun").count() == 0


def test_the_page_opens_with_its_claims_figures_and_folds_the_rest(visit, standard_report):
    page = visit(standard_report, size=NARROW)
    claims = [claim for row in summarize(standard())["conclusion"] for claim in row["claims"]]
    named = list(dict.fromkeys(claim["figure"] for claim in claims if claim["figure"]))
    shown = page.locator("[data-figure]:visible").evaluate_all("a => a.map(p => p.dataset.figure)")
    assert shown == named and "stage_formation" in shown
    assert page.locator("[data-figure=heads] svg").count() == 0
    assert page.evaluate("document.documentElement.scrollHeight") < 7000
    assert page.locator("nav").evaluate("nav => nav.scrollWidth") == NARROW["width"]
    assert "35 problems" in page.inner_text("#figure-accuracy_by_length small")
    ids = page.evaluate("[...document.querySelectorAll('main [id]:not(svg *)')].map(e => e.id)")
    assert len(ids) == len(set(ids))


def test_the_marks_of_the_standard_run_and_their_panels(visit):
    check_marks(visit, standard)
    deleted = {"measure": "answer changed", "prefill": "one step deleted"}
    page = open_mark(visit, "prefill_effects", deleted)
    assert first_panel(page) == "Prefills" and "one step deleted" in page.inner_text("#detail")
    for name, title in {
        "answer_formation": "Lens by layer",
        "answer_by_step": "Lens by layer",
        "attention_by_position": "Where it attends",
        "heads": "Where heads look",
    }.items():
        open_mark(visit, name)
        assert (page.inner_text("#detail h3"), first_panel(page)) == ("The answer", title)
    assert page.inner_text("#detail .chosen").strip() == "1.1"


@pytest.mark.parametrize("name", ["accuracy_by_length", "edit_agreement", "heads", "answer_rates"])
def test_a_click_reaches_a_mark_of_each_kind_of_plot(visit, standard_report, name):
    page, (_, where, behind) = visit(standard_report), MARKS[name]
    plot = drawn(page, name)
    page.mouse.move(*plot.evaluate(PLACE, row_of(name, where)))
    plot.locator(".hovertext").wait_for()
    page.mouse.down()
    page.mouse.up()
    page.locator("#selection").wait_for()
    assert set(listed(page)) == behind() and in_view(page, "#selection")


def test_the_keyboard_reaches_a_figures_numbers_and_their_problems(visit, standard_report):
    page = visit(standard_report)
    unfolded(page, "#figure-answer_rates")
    page.locator("[data-numbers=answer_rates] summary").press("Enter")
    right = page.locator("[data-numbers=answer_rates] tr", has_text="first answer right")
    assert f"{100 * len(rows('problems', 'correct')) / 35:.3g}% (" in right.inner_text()
    right.locator("button").press("Enter")
    assert "first answer right" in page.inner_text("#selection")
    page.click("#other-part")
    assert set(listed(page)) == rows("problems", "error.isna()")
    page.click("#selection")
    assert len(listed(page)) == 36


def test_the_address_holds_the_view_and_back_undoes_each_choice(visit, standard_report):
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
    for earlier in reversed(views):
        assert view(page) == earlier
        page.go_back()


def test_a_link_to_what_is_absent_says_so(visit, standard_report):
    page = visit(standard_report, "explorer?length=77&problem=gone&mark=constructor:x")
    assert all(word in page.inner_text("#notice") for word in ("“gone”", "“77”", "no such mark"))
    assert len(listed(page)) == 36 and page.locator("#problem").is_hidden()
    visit(standard_report, f"explorer?problem={listed(page)[0]}&step=99")
    assert "no step 99" in page.inner_text("#notice")
    page.get_by_label("length").select_option("8")
    assert page.url.endswith(f"problem={listed(page)[0]}&length=8")
    assert page.locator("#notice").is_hidden() and view(page)[2] == listed(page)[0]


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_a_steps_panel_is_in_view_and_the_page_stays(visit, standard_report, size):
    name = standard().read("problems", num_steps=[8], execution=["exact"])["problem_id"].iloc[0]
    page = visit(standard_report, f"explorer?problem={name}&step=5", size)
    page.wait_for_function("document.querySelector('#detail h3').textContent === 'Step 5'")
    assert in_view(page, "#detail h3")
    top = page.evaluate("scrollY")
    page.click("#response [data-step='1']")
    assert page.evaluate("scrollY") == top and in_view(page, "#detail h3")
    panel(page, "Prefills").locator("summary").first.dispatch_event("click")
    assert panel(page, "Prefills").locator(".text").first.bounding_box()["width"] > 280


def test_on_a_phone_a_tap_gives_the_value_and_nothing_is_lost(visit, standard_report):
    page, (_, where, behind) = visit(standard_report, size=NARROW), MARKS["edit_agreement"]
    plot = drawn(page, "edit_agreement")
    assert plot.evaluate("p => p._fullLayout.dragmode") is False
    page.touchscreen.tap(*plot.evaluate(PLACE, row_of("edit_agreement", where)))
    readout = page.locator("#figure-edit_agreement .readout")
    readout.wait_for()
    assert "Share of edits" in readout.inner_text() and "mark=" not in page.url
    readout.locator("button").tap()
    assert set(listed(page)) == behind()
    breakdown = unfolded(page, "#breakdown details:has-text('By length')")
    for size in (NARROW, WIDE):
        page.set_viewport_size(size)
        assert breakdown.evaluate("box => box.scrollWidth <= box.clientWidth")
        page.wait_for_function(f"document.documentElement.scrollWidth === {size['width']}")


def test_a_dark_page_saves_a_light_svg_with_its_title_and_legend(visit, standard_report):
    page = visit(standard_report)
    page.emulate_media(color_scheme="dark")
    plot = drawn(page, "errors_by_step")
    plot.locator(".main-svg[style*='27, 33, 41']").wait_for()
    assert plot.evaluate("plot => plot.data[0].error_y.color") == "#4FA8E0"
    assert plot.locator("[data-title*=ownload]").count() == 0
    svg = saved_svg(page, "errors_by_step")
    assert all(text in svg for text in ("rgb(255, 255, 255)", "Errors by step", "not written"))


def test_filters_lead_to_a_step_and_all_that_was_measured_on_it(visit, standard_report):
    page = visit(standard_report, "explorer")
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
    assert "None of the problems" in page.inner_text("#notice")
    assert view(page)[1:] == ([], first["problem_id"], "Step 2")
    assert page.locator("#filters select[aria-label=look-back] option").count() == 3
    visit(standard_report, "explorer?look-back=3")
    assert set(listed(page)) == rows("problems", "look_back == 3")


def test_the_opening_picture_leads_to_its_wrong_fetch(visit, odd_report):
    page = visit(odd_report)
    assert "read S4 (18) in place of S3 (11)" in page.inner_text("#featured-graph")
    assert page.inner_text("#featured-graph code") == "Step 3: S5 = S3 + S2 = 18 + 7 = 25"
    assert page.locator("#featured-graph .picture .edge.wrong").get_attribute("data-source") == "2"
    assert page.locator("#featured-graph .node.prompt").all_text_contents() == ["S1 = 4", "S2 = 7"]
    page.click("#featured-graph [data-step='3']")
    assert view(page)[2:] == ("slip", "Step 3") and in_view(page, "#detail h3")
    assert "Add --analyses lens" in page.inner_text("#detail")


def test_bars_have_one_scale_and_a_sign(visit, odd_report):
    page = visit(odd_report, "explorer?problem=slip&step=3")
    bars = panel(page, "What it reads").first.locator(".track div")
    below, above = (bar.bounding_box() for bar in bars.all())
    assert 2 * below["width"] == pytest.approx(above["width"], abs=1)
    assert below["x"] + below["width"] == pytest.approx(above["x"], abs=1)
    page.click("#response [data-step=answer]")
    assert page.inner_text("#detail .bars .tag") == "true operand"
    visit(odd_report, "explorer?problem=right&step=2")
    page.wait_for_function("document.querySelector('#problem h3').textContent === 'right'")
    assert bars.bounding_box()["width"] < 1


def test_odd_responses_say_what_is_odd(visit, odd_report):
    page = visit(odd_report, "explorer?problem=chance")
    assert page.inner_text("#detail h3") == "Step 2"
    assert page.get_attribute("#response .first-error", "data-step") == "2"
    visit(odd_report, "explorer?problem=under&step=4")
    assert page.get_attribute("#response .gap", "data-words") == "steps 3 to 4 not written"
    assert "did not write this step: it stopped early" in page.inner_text("#detail")
    visit(odd_report, "explorer?problem=skipped")
    gap = page.locator("#response [data-step='1'] + .gap")
    assert gap.get_attribute("data-words") == "step 2 not written"
    visit(odd_report, "explorer?problem=over")
    assert page.inner_text("#response .invented") == "Step 5: S7 = S6 + S2 = 36 + 7 = 43"
    assert "1 step invented" in page.inner_text("#problem .tags")
    visit(odd_report, "explorer?problem=failed")
    assert "The server answered 500." in page.inner_text("#problem .tags")
    assert "The response failed" in page.inner_text("#detail")


def test_over_500_problems_are_a_sample_that_says_so(visit, odd_report):
    page = visit(odd_report, "explorer")
    assert len(listed(page)) == 500 and "of the run's 509" in page.inner_text("#explorer > .note")
    page.fill("#search", "Return S6")
    assert len(listed(page)) == 8
    visit(odd_report, "explorer?mark=answer_rates:1")
    assert "9 more behind this mark" in page.inner_text("#count")


def test_printing_draws_every_figure_at_the_papers_width(visit, odd_report):
    page = visit(odd_report)
    page.emulate_media(media="print")
    draw_all(page)
    assert page.locator("#settings").is_hidden()
    plots = page.locator("[data-figure]:visible")
    assert set(plots.evaluate_all("all => all.map(p => p._fullLayout.width)")) == {880}
    assert plots.count() == page.locator("[data-figure]").count()
    page.evaluate("dispatchEvent(new Event('afterprint'))")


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


def test_free_text_is_quoted_and_stands_beside_its_measured_graph(visit):
    edge = {"step": 2, "source": 1, "method": "attribution", "score": 5.0}
    edges = free_form().read("problems", ["problem_id"]).assign(**edge)
    page = visit(report(free_form().including({"dependencies": edges})))
    sentence = page.locator("#featured-graph [data-step='2'] .sentence").text_content()
    page.click("#featured-graph [data-step='2']")
    whole = page.text_content("#response [data-step='2']")
    assert sentence and whole.endswith(sentence.lstrip("…"))
    assert page.inner_text("#detail h3") == f"“{whole}”"
    assert "How many?" in page.inner_text("#problem")


def test_checkpoints_that_clearly_differ_are_compared(visit):
    runs = {
        name: simulated(6, layers=3, under_rate=1 - step, model={"training_step": step})
        for step, name in enumerate(["base", MARKUP])
    }
    summaries = {name: summarize(run) for name, run in runs.items()}
    page = visit(render_comparison(runs, summaries), size=NARROW)
    assert page.locator("#conclusion [data-figure=compare_paired]").is_visible()
    assert "minus base" in saved_svg(page, "compare_paired").lower()
    assert "-100%" in unfolded(page, "[data-numbers=compare_paired]").locator("table").inner_text()
    assert drawn(page, "compare_training").locator(".xtitle").text_content() == "Training step"
    legend = drawn(page, "compare_attention").locator(".legendtext")
    assert legend.all_text_contents() == list(runs)
    page.click("nav a[href='#settings']")
    assert page.locator("#settings dd").first.bounding_box()["width"] > 200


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
    with without_page():
        analysis = interp.Analysis("marked", marked, panels=panels)
        small_run(tmp_path, analyses=[analysis], limits={"marked": 1})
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
