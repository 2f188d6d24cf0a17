import sys
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import key_of
from bootcomp_pipeline.corpus.vocabulary import Vocabulary
from bootcomp_pipeline.project.categories import Categories
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings import Preset
from bootcomp_pipeline.project.settings_file import for_new_project, settings_from
from bootcomp_pipeline.project.taus import tau_key
from bootcomp_pipeline.sources.adding import add_source, create_project
from tests.commands import init, refusal, shell
from tests.pictures import person, put


@pytest.mark.parametrize("preset", get_args(Preset))
def test_a_new_projects_file_says_what_its_preset_does(tmp_path, preset):
    create_project(tmp_path, preset, [], [])
    assert Project.open(tmp_path).settings == settings_from(for_new_project(preset))


@pytest.mark.parametrize("preset", ["sdxl", "sd15", "released"])
def test_only_a_new_project_trains_adapters_for_automatic_steps(preset):
    for module in ("decomposition", "composition"):
        new, old = (
            getattr(settings_from(each), module).training for each in (for_new_project(preset), {"preset": preset})
        )
        assert (new.method, new.steps, new.held_out_share) == ("lora", "auto", 0.05)
        assert (old.method, old.held_out_share) == ("full", 0)


def test_the_real_presets_have_the_papers_and_the_authors_settings():
    paper, released = (settings_from({"preset": name}) for name in ("sdxl", "released"))
    decomposition, composition = paper.decomposition, paper.composition
    assert (paper.tau, paper.scorer.model, released.scorer.model) == (0.4, "dreamsim", "dreamsim")
    assert (decomposition.sampling.height, decomposition.training.batch_size, decomposition.training.steps) == (
        512,
        32,
        140_000,
    )
    assert (composition.sampling.height, composition.training.batch_size, composition.training.steps) == (
        768,
        48,
        115_000,
    )
    assert (composition.training.optimizer, composition.training.learning_rate) == ("adam", 1e-5)
    assert (released.decomposition.sampling.steps, released.composition.sampling.steps) == (20, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tua = 0.3", r"no setting tua \(did you mean tau\?\)"),
        ("[composition.training]\nSteps = 3", r"composition.training.Steps \(did you mean steps\?\)"),
        ('[composition.training]\nsteps = "many"', r"composition.training.steps: .*integer.*'auto', not 'many'"),
        ("[composition.sampling]\nreference_tokens = {hat = 4}", "at most 1, not 4.0 for 'hat'"),
        ("[composition.sampling]\nreference_tokens = {hats = 0.5}", "reference_tokens names 'hats'"),
        ("tau = 0", "tau: .*greater than 0, not 0"),
        ("tau = 0,4", "not valid TOML.*line 2"),
        ("[composition.training]\nsteps = true", "steps: .*integer"),
        ("[decomposition.sampling]\nheight = 100", "multiples of 8"),
        ("[categories.coarse]\nlegs = ['trouser']", "'trouser', which is not in categories.spellings"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    put(tmp_path / "bootcomp.toml", f'preset = "demo"\n{text}\n')
    with pytest.raises(BootCompError, match=message):
        Project.open(tmp_path)


def test_entries_add_to_the_vocabulary_from_an_option_or_the_file(tmp_path):
    create_project(tmp_path / "a", "demo", [], ['categories.spellings.hat=["fedora"]', 'categories.other=["pin"]'])
    put(tmp_path / "b/bootcomp.toml", 'preset = "demo"\n[categories]\nother = ["pin"]\nspellings.hat = ["fedora"]\n')
    for name, usual in ("a", Categories(extends="fashion-2")), ("b", Categories()):  # only a new project has the newest
        categories = Project.open(tmp_path / name).settings.categories
        assert categories.spellings == usual.spellings | {"hat": [*usual.spellings["hat"], "fedora"]}
        assert (categories.coarse, categories.other) == (usual.coarse, [*usual.other, "pin"])


def test_a_projects_own_meaning_of_a_word_wins_and_one_setting_leaves_only_its_own():
    own = Categories(spellings={"jacket": ["blazer"], "belt": []})
    assert [*map(Vocabulary(own).choices, ("blazers", "belt", "shirt"))] == [["jacket"], ["belt"], ["upper garment"]]
    assert Categories(extends="none", spellings={"cup": ["mug"]}).spellings == {"cup": ["mug"]}


def test_a_named_vocabulary_never_changes():
    """Projects build on it by name. Give a wider one a new name, and leave this one the default of a file with none."""
    assert key_of(Categories().model_dump(), [*Categories().spellings]) == "ca7296c11fade3c2d340c69a093f4ccc"


def test_adding_a_source_keeps_the_rest_of_the_file_and_adds_it_once(tmp_path):
    text = '\ufeffpreset = "demo" # ours\n\n[corpus]\nshards = 3\n'
    file, source = put(tmp_path / "bootcomp.toml", text), put(tmp_path / 'my "photos"' / "a.png", person("a")).parent
    assert "a folder of photos, 1 photos" in add_source(Project.open(tmp_path), source)
    assert "already" in add_source(Project.open(tmp_path), source)
    settings = Project.open(tmp_path).settings
    assert (settings.sources, settings.corpus.shards) == ([source.name], 3)  # inside the project, it moves with it
    assert "# ours" in file.read_text()


def test_mistakes_on_the_command_line_are_told_plainly_and_leave_nothing_behind(tmp_path):
    assert "not a project" in refusal(tmp_path, "status")
    assert "smoke, demo, released, sdxl, sd15" in refusal(tmp_path, "init", "new", "--preset", "xl")
    assert "nowhere does not exist" in refusal(tmp_path, "init", "new", "--source", "nowhere")
    assert list(tmp_path.iterdir()) == []
    create_project(tmp_path, "smoke", [], ["tau=0.5"])
    assert "already a project" in refusal(tmp_path, "init", ".")
    assert "The assets are: human_photos" in refusal(tmp_path, "run", "--until", "photos")
    assert "not '0,4'" in refusal(tmp_path, "run", "--tau", "0,4")
    assert Project.open(tmp_path).settings.tau == 0.5


@given(st.floats(1e-4, 1))
def test_every_spelling_of_a_tau_has_one_key(tau):
    assert tau_key(f"{tau!r}000") == tau_key(f" {tau:.17e}") == tau_key(tau)
    assert float(tau_key(tau)) == tau


@pytest.mark.parametrize("text", ["", "0", "1.5", "-0.4", "nan", "../x", str(sys.float_info.max)])
def test_nonsense_is_no_tau(text):
    with pytest.raises(BootCompError, match="Tau must be"):
        tau_key(text)


def test_a_shell_that_has_sourced_one_project_does_not_act_on_it_from_inside_another(tmp_path):
    first, second = (init(tmp_path / name) for name in ("first", "second"))

    def root_after(steps):
        done = shell(
            first, f"{steps} && python -c 'from bootcomp_pipeline.project.project import *; print(current_root())'"
        )
        return done.stdout.strip() or done.stderr

    assert "another project" in root_after("source env.sh && cd ../second")
    assert root_after("source env.sh && cd ..") == str(first)
    assert root_after("source env.sh && cd ../second && source env.sh") == str(second)
    assert root_after("source ../second/env.sh") == str(second)
    assert root_after(f"source env.sh && cd ../second && export BOOTCOMP_PROJECT={tmp_path}") == str(tmp_path)


def test_the_checkouts_dagster_files_are_a_new_projects():
    checkout = Path(__file__).parents[3]
    for name in ("env.sh", "workspace.yaml", "dagster_home/dagster.yaml"):
        template = checkout / "bootcomp_pipeline/project/templates" / Path(name).name
        assert (checkout / name).read_text().startswith(template.read_text())
