"""Writes Delta and Iceberg tables with their own libraries, partitioned by `event`."""

from unittest.mock import patch


class Delta:
    def __init__(self, path, rows, **configuration):
        import deltalake

        self.path, self.library = path, deltalake
        self.write(rows, partition_by=["event"], configuration=configuration)

    def write(self, rows, mode="append", **options):
        self.library.write_deltalake(self.path, rows, mode=mode, **options)

    def delete(self, condition):
        self.library.DeltaTable(self.path).delete(condition)

    def widen(self, rows):
        self.write(rows, schema_mode="merge")

    @property
    def version(self):
        return self.library.DeltaTable(self.path).version()


class Iceberg:
    def __init__(self, path, rows):
        from pyiceberg.catalog.sql import SqlCatalog

        catalog = SqlCatalog("tests", uri="sqlite:///:memory:")
        catalog.create_namespace("shop")
        self.path = path
        self.table = catalog.create_table("shop.log", rows.schema, location=f"file://{path}")
        with self.table.update_spec() as spec:
            spec.add_identity("event")
        self.write(rows)

    def write(self, rows, mode="append"):
        getattr(self.table, mode)(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def commit_deletes(self, kind, rows):
        """Commits a file of deletes, as Spark and Flink do. The library itself writes none."""
        from pyarrow.parquet import write_table
        from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent

        write_table(rows, file := self.path / f"{kind}.parquet")
        deletes = DataFile.from_args(
            content=DataFileContent[kind],
            file_path=f"file://{file}",
            file_format=FileFormat.PARQUET,
            partition=self.files[0].partition,
            record_count=len(rows),
            file_size_in_bytes=file.stat().st_size,
        )
        with (
            patch("pyiceberg.manifest.ManifestWriterV2.content", lambda _: ManifestContent.DELETES),
            self.table.transaction() as transaction,
            transaction.update_snapshot().fast_append() as commit,
        ):
            deletes.spec_id = self.table.spec().spec_id
            commit.append_data_file(deletes)

    @property
    def files(self):
        return [task.file for task in self.table.scan().plan_files()]

    def widen(self, rows):
        with self.table.update_schema() as schema:
            schema.union_by_name(rows.schema)
        self.write(rows)

    @property
    def version(self):
        return str(self.table.current_snapshot().snapshot_id)
