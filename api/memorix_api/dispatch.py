"""Finding a request's route, whether or not a proxy has taken the root path off."""

from collections.abc import Awaitable

from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

# People type these into other programs' settings, and such programs seldom follow a redirected POST.
_ALIASES = {"/mcp/": "/mcp", "/graphql/": "/graphql"}


class Dispatch:
    def __init__(self, router: Router, root_path: str) -> None:
        routes = [each for each in router.routes if isinstance(each, Route)]
        self._router = router
        self._root_path = root_path
        self._fixed = {each.path: each.app for each in routes if not each.param_convertors}
        self._patterns = [each.path_regex for each in routes if each.param_convertors]

    def route_path(self, path: str) -> str:
        """The path as the route table spells it."""
        if self._root_path and path.startswith(self._root_path) and path not in self._fixed:
            # A root path such as /api also begins routes, so it goes only if a route remains.
            rest = path.removeprefix(self._root_path) or "/"
            if rest in self._fixed or rest in _ALIASES or any(each.match(rest) for each in self._patterns):
                path = rest
        return _ALIASES.get(path, path)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._fixed.get(scope.get("path", ""), self._router)(scope, receive, send)
