"""Where and how a job runs. None of this changes its result."""

from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import PositiveFloat, PositiveInt, field_validator, model_validator

from hsim_dist.options import IS_PATH, PYTHON_ONLY, Options


class ClusterOptions(Options):
    workers: PositiveInt | None = None
    """Workers on this machine. By default, one for each CPU that this process was given."""
    processes: bool = False
    """Make the workers on this machine processes, not threads."""
    scheduler: str | None = None
    """The address of a running Dask scheduler to use."""
    timeout: PositiveFloat | None = None
    """Give up after this many seconds without a finished task. By default 600, or longer where
    tasks are expected to be slow."""
    queue_timeout: PositiveFloat = 86400
    """Give up after this many seconds of waiting in a batch queue."""


class RunOptions(ClusterOptions):
    client: Annotated[Any, PYTHON_ONLY] = None
    """A `distributed.Client` to use."""
    overwrite: bool = False
    """Replace the store at the output and start afresh."""
    progress: bool = True
    """Show progress on stderr."""
    dry_run: bool = False
    """Give the plan's size, memory and time, and run nothing."""

    @property
    def is_local(self) -> bool:
        return self.client is None and self.scheduler is None

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        sets_workers = self.workers is not None or self.processes
        if sum([sets_workers, self.scheduler is not None, self.client is not None]) > 1:
            raise ValueError("Give only one of workers (or processes), scheduler and client")
        return self


class RunKeywords(TypedDict, total=False):
    """Without `dry_run`, on which the type of what `build` returns depends."""

    workers: int | None
    processes: bool
    scheduler: str | None
    timeout: float | None
    queue_timeout: float
    client: Any
    overwrite: bool
    progress: bool


class BatchOptions(Options):
    """The keys of a job file's [cluster] table that start workers through a batch system."""

    batch: Literal["slurm", "pbs", "sge", "lsf"]
    """The batch system."""
    jobs: PositiveInt = 1
    """Batch jobs to keep running."""
    cores: PositiveInt = 1
    """Cores, and so worker processes, in each job."""
    memory: str
    """Memory for each job, such as "8GB"."""
    walltime: str = "01:00:00"
    """The time limit of each job."""
    queue: str | None = None
    """The queue or partition."""
    account: str | None = None
    """The account or project to charge."""
    interface: str | None = None
    """The network interface, such as "ib0", on which the scheduler and the workers listen."""
    host: str | None = None
    """The address on which the scheduler listens, where `interface` does not suit."""
    directives: list[str] = []
    """Further options for the job script's header."""
    prologue: list[str] = []
    """Shell lines to run before the workers start."""
    log_directory: Annotated[str | None, IS_PATH] = None
    """Where the jobs' logs go."""

    @field_validator("log_directory")
    @classmethod
    def _can_be_quoted(cls, folder: str | None) -> str | None:
        if folder and set(folder) & set('"\\\n'):
            raise ValueError("a job script cannot name a folder with a quote or a backslash")
        return folder

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.interface is None) == (self.host is None):
            raise ValueError(
                "Give either interface or host. Whoever reaches a Dask port can run code as you, "
                "so name the cluster's private network"
            )
        return self
