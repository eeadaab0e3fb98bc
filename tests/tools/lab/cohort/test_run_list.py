"""The lab's run list as a cohort."""

import json
from contextlib import suppress

import numpy as np
import pytest
import scipy.io

from flimcart_kernel import InputError, Model, Settings
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.commands.lab.evaluate import evaluate
from flimcart_tools.files.lab.results import read_results
from flimcart_tools.lab.cohort.measuring import measure
from flimcart_tools.lab.cohort.reading.listing import read_cohort
from flimcart_tools.lab.cohort.study import judge_frozen
from flimcart_tools.simulation.cohorts.archive import simulate_archive
from support.lab.lab_archive import write_results

HEADER = (
    ",,Run-Level Characteristics\nInclude,Include,Include\n"
    "Patient,Run,Scan Context,Anatomy,MC Reference Frame,Include in Analysis,Raw FLIm Data File (.tdms),"
    "Deconvolution File,Text File,Video Path,Non-MC Corrected Positions,Refined Positions,"
    "Annotation File,,Notes\n"
)
IN_FULL = "All Training and Evaluation"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = simulate_archive(tmp_path_factory.mktemp("archive"), 3, 2, 800, 0).parent
    places_px = np.loadtxt(folder / "Subject_001/run1.txt")[:, 5:7]
    for name in ("PC", "PC_ARPS"):
        scipy.io.savemat(folder / f"Subject_001/{name}.mat", {"pos_new": places_px + len(name)})
    return folder


def run(patient, context="Cavity", use=IN_FULL, places=",", mask="/subject_00{}/Run1_labels.png"):
    files = f"N/A,Subject_00{patient}\\run1.mat,Subject_00{patient}/run1.txt,videos/gone.avi"
    return f"{patient},1,{context},Palatine Tonsil,,{use},{files},{places},{mask.format(patient)},,\n"


def read(archive, tmp_path, *runs, **options):
    (tmp_path / "runs.csv").write_text(HEADER + "".join(runs))
    return read_cohort(tmp_path / "runs.csv", roots=[archive], classes=archive / "classes.csv", **options)


def test_runs_that_cannot_be_used_are_left_out_with_their_reasons(archive, tmp_path):
    others = run(2, "ExV^-1"), run(2, use="[PENDING]"), run(2, mask=""), run(7), run(1)
    cohort = read(archive, tmp_path, run(1), *others)
    (entry,) = cohort
    assert (entry.patient, entry.site, entry.source.lifetimes_by) == ("1", "Palatine Tonsil", "lab_tool")
    assert set(cohort.classes.names(entry.classes)) == {"benign", "carcinoma", "dysplasia"}
    causes = "ExV^-1", "[PENDING]", "Annotation File is empty", "not a file", "listed twice"
    assert [cause in why for cause, (_, why) in zip(causes, cohort.left_out, strict=True)] == [True] * 5
    assert read(archive, tmp_path, *others, contexts=["specimen"])[0].source.contexts == {"specimen"}
    with pytest.raises(InputError, match=r"none of its runs can be used; in row 5, its Deconvolution File"):
        read(archive, tmp_path, run(2, "In Vivo"), run(7))


def test_a_run_for_healthy_training_gives_no_cancer(archive, tmp_path):
    (entry,) = read(archive, tmp_path, run(1, use="Healthy Training Only"))
    assert entry.listed.training_only and set(entry.labels) == {-1, 0}


def test_refined_positions_of_their_own_are_corrected_for_motion(archive, tmp_path):
    (plain,) = read(archive, tmp_path, run(1))
    for refined, shift_px, still in (("PC", 2, True), ("PC_ARPS", 7, False)):
        (entry,) = read(archive, tmp_path, run(1, places=f"Subject_001/PC.mat,Subject_001/{refined}.mat"))
        np.testing.assert_allclose(entry.source.places_px, plain.source.places_px + shift_px)
        assert entry.source.still_camera == still


def test_a_run_with_a_dead_channel_keeps_its_lesion_to_be_missed(archive, tmp_path):
    write_results(archive / "dead_lite.mat", np.tile([np.nan, 4, 4], (800, 1)))
    sound, dead = (
        measure(read(archive, tmp_path, row), Settings(), 1).judged["1"][0]
        for row in (run(1), run(1).replace("Subject_001\\run1.mat", "dead.mat"))
    )
    assert not dead.usable.any()
    assert [each.length_px for each in dead.truth.lesions] == [each.length_px for each in sound.truth.lesions]


def test_numbers_mean_the_same_once_a_spreadsheet_or_pandas_has_saved_them(archive, tmp_path):
    resaved = run(2).replace("2,1,Cavity,Palatine Tonsil,,", "1.0,2.0,Cavity,Palatine Tonsil,34.0,")
    first, second = read(archive, tmp_path, "00" + run(1), resaved)
    assert first.patient == second.patient and second.listed.place_files.reference_frame == 34


def test_a_run_list_that_lacks_a_column_is_told_which(tmp_path):
    (tmp_path / "runs.csv").write_text(HEADER.replace("Scan Context", "Where") + run(1))
    with pytest.raises(InputError, match="missing: Scan Context"):
        read_cohort(tmp_path / "runs.csv")


@pytest.mark.parametrize("frames", [None, 30])
def test_a_flawed_run_is_judged_by_the_finding_that_analyze_gives(archive, tmp_path, frames):
    sound = read_results(archive / "Subject_001/run1_lite.mat")
    sound.intensities[::3, 1] *= -1
    results = write_results(tmp_path / "a_lite.mat", sound.lifetimes_ns, sound.intensities)
    positions = tmp_path / "a.txt"
    np.savetxt(positions, np.loadtxt(archive / "Subject_001/run1.txt")[:frames], "%.2f", "\t")
    with suppress(InputError):  # which says that it was not assessed
        options = {"model": DEMO_MODEL_PATH, "positions": positions, "regions": tmp_path / "a.json"}
        analyze(results, tmp_path / "a.csv", **options)
    (told,) = json.loads((tmp_path / "a.json").read_text())["findings"]
    (tmp_path / "COHORT.csv").write_text("patient,scan,labels,positions\nA,a_lite.mat,healthy,a.txt\n")
    models = {DEMO_MODEL_PATH: Model.load(DEMO_MODEL_PATH)}
    ((judged,),) = judge_frozen(read_cohort(tmp_path / "COHORT.csv"), models, 1).results("deployed")
    assert told["reason"].startswith(judged.finding.reason)


def test_a_channel_that_the_scans_lack_is_refused(archive, tmp_path):
    with pytest.raises(InputError, match="--channels names 4, but its scans have 3"):
        evaluate(archive / "runs.csv", tmp_path, channels=[1, 4], jobs=1)
