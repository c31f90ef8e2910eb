"""Response fields that apply to one task only."""

from typing import Any

from pydantic import Field

from core.params import TaskType


def make_task_field(task: TaskType, description: str) -> Any:
    """Create a field that is null for the other task. `x-task` keeps it optional in the OpenAPI document."""
    return Field(default=None, description=f"{task.title()} only. {description}", json_schema_extra={"x-task": task})
