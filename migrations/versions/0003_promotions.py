"""Add the promotion history and structured job errors, and copy scores into model summaries."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("error_info", sa.JSON(none_as_null=True), nullable=True))
    op.create_table(
        "promotions",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("previous_version", sa.Integer(), nullable=True),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", "number", name="pk_promotions"),
        sa.ForeignKeyConstraint(["name"], ["model_names.name"], name="fk_promotions_name"),
    )
    _copy_scores_to_summaries()


def _copy_scores_to_summaries() -> None:
    models = sa.table("models", sa.column("id"), sa.column("summary", sa.JSON), sa.column("report", sa.JSON))
    connection = op.get_bind()
    for model_id in connection.scalars(sa.select(models.c.id)).all():
        is_model = models.c.id == model_id
        summary, report = connection.execute(sa.select(models.c.summary, models.c.report).where(is_model)).one()
        if report:
            fields, test = ("accuracy", "accuracy_interval", "rows", "rows_in_training"), report.get("test")
            summary["accuracy_interval"] = report["accuracy_interval"]
            summary["test"] = test and {field: test[field] for field in fields}
            connection.execute(models.update().where(is_model).values(summary=summary))
