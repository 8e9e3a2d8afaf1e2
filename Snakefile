# Plain `snakemake --cores 2` in a checkout: config.yaml, or the file given with --configfile.
from pathlib import Path

from panjen_engine.pipeline.project import Project

CONFIG_FILE = Path((workflow.overwrite_configfiles or ["config.yaml"])[-1])
config = {"panjen": str(Path(workflow.workdir_init, CONFIG_FILE))}


# As `panjen run` does, so that the two share one record of what is up to date.
workdir: Project.load(config["panjen"]).layout.root


include: "workflow/Snakefile"


rule default:
    default_target: True
    input:
        rules.all.input,
