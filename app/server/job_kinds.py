"""The function that runs each kind of job."""

from app.api.jobs import training
from app.api.studies import service as study
from app.worker.execution import JobFunction

JOB_FUNCTIONS: dict[str, JobFunction] = {
    training.KIND: training.run_training,
    study.KIND: study.run_study,
}
