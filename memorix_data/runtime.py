"""The one place that wires the services together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import Flag, auto

from memorix_data.errors import StartupError
from memorix_data.format.limits import MIB
from memorix_data.planning.cursors import Cursors
from memorix_data.services import background
from memorix_data.services.access import Access
from memorix_data.services.analytics import Analytics
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.content import Content
from memorix_data.services.declaring import Declaring
from memorix_data.services.expiry import Expirer
from memorix_data.services.feeds import Feeds
from memorix_data.services.installer import Installer
from memorix_data.services.keywords import Indexes, TextSearch
from memorix_data.services.landing import Landing
from memorix_data.services.linking import Linking
from memorix_data.services.metadata import Metadata
from memorix_data.services.notes import Notes
from memorix_data.services.objects import Objects
from memorix_data.services.orgs import Orgs
from memorix_data.services.pipelines import Pipelines
from memorix_data.services.reader import Reader
from memorix_data.services.refs import Refs
from memorix_data.services.retention import Retention
from memorix_data.services.runs import Bulk, Carrier, Runs, Undoing, Updating
from memorix_data.services.runs.migrating import Migrating
from memorix_data.services.search import Executor, Listings, Paths, Search
from memorix_data.services.vectors import Embedder, Models, Vectors
from memorix_data.services.wakeups import Wakeups
from memorix_data.services.work import Functions, Work
from memorix_data.services.writer import Writer
from memorix_data.settings import Settings
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Client
from memorix_data.storage.secrets import cursor_secret
from memorix_data.storage.upgrading import upgrade


class Duties(Flag):
    """The background work that a process competes for."""

    WRITING = auto()
    """Runs and expiry. They would hold up requests, so `memorix serve` gives them a process of their own."""
    EMBEDDING = auto()
    """It shares its models with the requests."""
    ALL = WRITING | EMBEDDING


class Runtime:
    """One worker's services. It holds nothing that another worker needs."""

    def __init__(self, settings: Settings, client: Client, cursors: Cursors) -> None:
        self.settings = settings
        self.client = client
        self.cursors = cursors
        self.access = Access(client, settings.admin_key.get_secret_value() if settings.admin_key else None)
        self.catalogs = catalogs = Catalogs(client)
        self.writer = writer = Writer(client, catalogs, settings.queue_size)
        self.installer = Installer(client)
        self.metadata = Metadata(client, catalogs)
        self.content = Content(writer)
        self.landing = Landing(client, catalogs, writer)
        self.linking = Linking(client, catalogs, writer)
        self.reader = Reader(client, catalogs, cursors)
        self.models = Models(settings.embedding_models)
        self.wakeups = Wakeups(client)
        self.vectors = Vectors(writer, self.models, self.wakeups, settings.vector_cache_mib * MIB)
        self.indexes = Indexes(client, settings.keyword_cache_mib * MIB)
        finder = TextSearch(self.indexes, self.vectors, self.models)
        executor = Executor(client, catalogs, cursors, self.vectors, finder)
        self.search = Search(executor)
        self.listings = Listings(executor)
        self.analytics = Analytics(executor, writer)
        self.paths = Paths(executor)
        self.objects = Objects(catalogs, writer, self.reader, executor)
        self.feeds = Feeds(client, catalogs, cursors, self.wakeups)
        self.work = Work(client, catalogs, self.wakeups)
        self.functions = Functions(client, catalogs, self.wakeups)
        self.retention = Retention(client, catalogs, writer)
        self.refs = Refs(catalogs, self.reader, self.content, self.linking)
        self.notes = Notes(catalogs, self.installer, self.content, executor)
        self.declaring = Declaring(client, self.installer, self.linking)
        self.orgs = Orgs(client, self.access)
        updating, undoing = Updating(executor), Undoing(client, catalogs)
        self.runs = Runs(client, cursors)
        self.pipelines = Pipelines(client, catalogs, self.runs)
        self.bulk = Bulk(client, writer, updating, undoing)
        kinds = {"update": updating.steps, "undo": undoing.steps}
        kinds |= dict.fromkeys(("migration", "backfill"), Migrating(client, catalogs).steps)
        self.duties: dict[Duties, list[background.Duty]] = {
            Duties.WRITING: [Carrier(client, catalogs, writer, kinds), Expirer(client, catalogs, writer)],
            Duties.EMBEDDING: [
                Embedder(client, catalogs, writer, self.models, name) for name in self.models.sources
            ],
        }

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, duties: Duties = Duties.ALL) -> AsyncIterator["Runtime"]:
        """Connect to MongoDB. On leaving, queued writes are finished first."""
        if settings.mongo_url is None:
            raise StartupError("A worker needs MEMORIX_MONGO_URL; `memorix serve` can start MongoDB for you.")
        client = driver.connect(settings.mongo_url.get_secret_value())
        try:
            runtime = cls(settings, client, Cursors(await cursor_secret(client)))
            await upgrade(client)
            taken = [duty for kind in duties for duty in runtime.duties[kind]]
            try:
                async with background.running(client, taken):
                    yield runtime
            finally:
                await runtime.wakeups.close()
                await runtime.indexes.close()
                await runtime.writer.drain()
        finally:
            await driver.close(client)

    async def check_ready(self) -> None:
        """Raises STORAGE_UNAVAILABLE unless MongoDB takes writes, and this worker can date them."""
        await driver.check_writable(self.client)
        await clock.now(self.client)
