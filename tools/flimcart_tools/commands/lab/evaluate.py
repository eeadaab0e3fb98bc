from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_kernel import InputError, Model, Settings
from flimcart_tools.files.writing.outputs import Outputs, Overwrite
from flimcart_tools.lab.cohort import options

_ONE_AT_A_TIME = 30  # patients, at most; the paper has 22
_GROUPS = 10


def evaluate(
    cohort: options.CohortFile,
    out: Annotated[Path, Option(help="The folder for report.html, its tables and its figures.")],
    specificity: options.Specificity = 0.80,
    patient_specificity: options.PatientSpecificity = 0.90,
    cdt: options.CdtChoice = options.Cdt.PER_CHANNEL,
    eta: options.Eta = 0.4,
    svm: Annotated[
        bool, Option("--svm", help="Add the supervised SVM, which learns from cancer too.")
    ] = False,
    paper_only: Annotated[
        bool, Option("--paper-only", help="Leave out the model that train makes, and keep the paper's.")
    ] = False,
    lab_settings: options.LabSettings = False,
    contexts: options.Contexts = None,
    jobs: options.Jobs = None,
    overwrite: Overwrite = False,
    model: Annotated[Path | None, Option(help="Test this model as it is, on patients new to it.")] = None,
    against: Annotated[Path | None, Option(help="A second model, to compare with that one.")] = None,
    by: Annotated[list[str] | None, Option(help="Columns of the cohort to report by, besides site.")] = None,
    folds: Annotated[
        int | None,
        Option(
            min=3,
            help=f"Groups to leave out. By default each patient, or {_GROUPS} past {_ONE_AT_A_TIME}.",
        ),
    ] = None,
    channels: options.Channels = None,
    classes: options.ClassesFile = None,
    root: options.Roots = None,
    detectors: options.Detectors = None,
    track: options.Track = True,
) -> None:
    """Judge models by lesion, on patients that they never saw: the box's and the paper's, or a frozen one."""
    from flimcart_models.paper.methods import OCSVM, ROBUST_COVARIANCE, SUPERVISED_SVM, gods_method
    from flimcart_models.training.thresholds import Recipe
    from flimcart_tools.lab.cohort.reading.listing import inputs_of, read_cohort
    from flimcart_tools.lab.cohort.results.report import Report
    from flimcart_tools.lab.cohort.results.tables import print_summary
    from flimcart_tools.lab.cohort.study import judge_frozen, run_study

    recipe = options.recipe(cdt, lab_settings, specificity, patient_specificity, eta, channels)
    if against and not model:
        raise InputError("--against compares two frozen models: give --model too")
    sets_training = svm or paper_only or folds or recipe != Recipe(Settings())
    if model and sets_training:
        raise InputError("--model is tested as it is: leave out the options that set how a model is trained")
    frozen = {path: Model.load(path) for path in (model, against) if path}
    wanted = options.chosen(contexts)
    if model and not contexts:
        wanted = list(frozen[model].contexts or wanted)
    entries = read_cohort(
        cohort,
        wanted,
        classes=classes,
        roots=root or (),
        detectors=detectors or (),
        track=track,
        jobs=jobs or -1,
    )
    report = Report(Outputs("evaluate", [*inputs_of(entries), classes, *frozen], overwrite=overwrite), out)
    if frozen:
        study = judge_frozen(entries, frozen, jobs or -1, by or ())
    else:
        methods = [gods_method(eta), OCSVM, ROBUST_COVARIANCE]
        if svm:
            methods.append(SUPERVISED_SVM)
        patients = len({entry.patient for entry in entries})
        usual_groups = patients if patients <= _ONE_AT_A_TIME else _GROUPS
        study = run_study(
            entries,
            methods,
            recipe,
            jobs or -1,
            deployed=not paper_only,
            by=by or (),
            most_groups=folds or usual_groups,
            in_full=True,
        )
    report.write(study, cohort.name)
    print_summary(study, study.simulated)
    print(f"Wrote {report.page.path}, with its tables and figures beside it")
