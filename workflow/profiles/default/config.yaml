cores: all
# Jobs share one process, so that pandas and Matplotlib are imported, and the rows read, only once.
force-use-threads: true
# The workflow takes a lock that the system releases. Snakemake's own would outlive a kill.
nolock: true
rerun-incomplete: true
scheduler: greedy
