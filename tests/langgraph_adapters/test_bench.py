from grainmesh_bench.interfaces import suite


def test_the_store_is_timed_and_the_saver_is_held_to_sqlites_times(tmp_path):
    figures = list(suite.run(["langgraph"], 1, 1, tmp_path))
    assert sum(figure.name.endswith(": langgraph") for figure in figures) == 3 * 2
    ours = [figure for figure in figures if figure.name.endswith("GrainmeshSaver")]
    theirs = [figure for figure in figures if figure.name.endswith("SqliteSaver")]
    assert len(ours) == 3 * 3
    assert [figure.under for figure in ours] == [round(figure.value, 3) for figure in theirs]
