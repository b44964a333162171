"""The atlas: text → streams at every site → proposals → readers → verdicts."""

from belief_lab.datamodules.folders import corpus_files, python_library
from belief_lab.language.models import model_source, pinned
from belief_lab.language.sizes import read_sizes
from belief_lab.report.tables import write_tables
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Source
from belief_lab.settings.corpus import DataSettings
from belief_lab.states import stored
from belief_lab.studies.atlas import stages
from belief_lab.studies.atlas.atlas import FILE
from belief_lab.studies.atlas.planning import plan
from belief_lab.studies.atlas.report.findings import findings, headlines
from belief_lab.studies.atlas.report.tables import state_table
from belief_lab.studies.atlas.results import Results
from belief_lab.studies.atlas.settings import AtlasConfig

__all__ = ["OUTPUTS", "findings", "headlines", "plan", "run"]

OUTPUTS = ["states.csv", *(f"{stored.IN_A_RUN}/{name}" for name in (FILE, *stored.FILES))]


def run(config: AtlasConfig, run: Run) -> Results:
    model = model_source(str(config.model.name), config.model.gpus)
    corpus = text_of(config, run)
    if config.confirm.run:
        folder = stored.states_folder(config.confirm.run)
        tested = run.stage(
            stages.confirm,
            model=model,
            name=pinned(model),
            corpus=corpus,
            earlier=Source.of(folder, [folder / name for name in (FILE, *stored.FILES)]),
            settings=config.verdict,
        )
    else:
        sites = config.model.hooks(read_sizes(pinned(model)).layers or 1)
        streams = run.stage(stages.store_streams, model=model, corpus=corpus, sites=sites)
        found = run.stage(stages.search, corpus=corpus, streams=streams, sites=len(sites))
        further = run.stage(stages.refine, model=model, corpus=corpus, sites=sites, found=found)
        tested = run.stage(
            stages.assess,
            model=model,
            name=pinned(model),
            corpus=corpus,
            sites=sites,
            streams=streams,
            found=found,
            further=further,
            settings=config.verdict,
        )
    atlas = tested.atlas()
    atlas.save(run.outbox / stored.IN_A_RUN)
    write_tables(run.outbox, [state_table(atlas.results)])
    return atlas.results


def prepare(config: AtlasConfig, run: Run) -> None:
    """For `--prepare`: a streamed data set is read while there is a network."""
    text_of(config, run)


def text_of(config: AtlasConfig, run: Run) -> stages.Corpus:
    return run.stage(
        stages.read_corpus,
        model=model_source(str(config.model.name)),
        data=config.data,
        files=_files(config.data),
        search=config.search,
    )


def _files(data: DataSettings) -> Source | None:
    if path := data.folder_or_file:
        found = corpus_files(path, data.text_field, data.split)
    elif data.dataset:
        return None
    else:
        found = python_library()
    return Source.of(found.root, found.files)
