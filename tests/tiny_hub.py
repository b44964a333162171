"""A stand-in for the Hugging Face hub, inside this process: each repository is a folder."""

import hashlib
import re
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http, httpx

FILE = re.compile(r"/(?:datasets/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
API = re.compile(r"/api/\w+/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")


class TinyHub:
    def __init__(self, root):
        self.root, self.online, self.requests, self.pushes = root, True, [], 0

    def commit(self, repository):
        return hashlib.sha1(f"{repository} {self.pushes}".encode()).hexdigest()

    def __call__(self, request):
        self.requests.append(str(request.url))
        if not self.online:
            raise httpx.ConnectError("the network is off")
        path = request.url.raw_path.decode().partition("?")[0]
        found = API.fullmatch(path) or FILE.fullmatch(path)
        if not (found and (folder := self.root / found[1]).is_dir()):
            return httpx.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        at = found[2] if found.re is FILE else found[3]
        if at not in (None, "main") and not re.fullmatch("[0-9a-f]{40}", at):
            return httpx.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit = self.commit(found[1]) if at in (None, "main") else at
        if found.re is FILE:
            return self._file(request, folder / unquote(found[3]), commit)
        return self._listing(request, folder, found[2], unquote(found[4] or ""), commit)

    def _file(self, request, file, commit):
        headers = {"X-Repo-Commit": commit}
        if not file.is_file():
            return httpx.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        content = file.read_bytes()
        headers |= {"ETag": hashlib.sha1(content).hexdigest(), "Accept-Ranges": "bytes"}
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            content = content[int(part[1]) : int(part[2]) + 1]
        return httpx.Response(206 if part else 200, headers=headers, content=content)

    def _listing(self, request, folder, kind, inside, commit):
        def described(path):
            name = path.relative_to(folder).as_posix()
            oid = hashlib.sha1(path.read_bytes() if path.is_file() else b"").hexdigest()
            kind = "file" if path.is_file() else "directory"
            return {"type": kind, "path": name, "oid": oid, "size": path.stat().st_size}

        if kind == "tree":
            if not (folder / inside).is_dir():
                return httpx.Response(404, headers={"X-Error-Code": "EntryNotFound"})
            deep = request.url.params.get("recursive", "").lower() == "true"
            paths = (folder / inside).glob("**/*" if deep else "*")
        elif kind == "paths-info":
            paths = [folder / name for name in parse_qs(request.read().decode())["paths"]]
        else:
            files = [{"rfilename": described(f)["path"]} for f in folder.rglob("*") if f.is_file()]
            return httpx.Response(200, json={"id": folder.name, "sha": commit, "siblings": files})
        return httpx.Response(200, json=[described(p) for p in sorted(paths) if p.exists()])


@contextmanager
def tiny_hub(folder):
    """Within this, the hub's client talks to `folder/hub` and caches in `folder/cache`."""
    hub = TinyHub(folder / "hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_CACHE", str(folder / "cache"))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr("datasets.config.HF_DATASETS_CACHE", folder / "datasets")
        transport, hooks = httpx.MockTransport(hub), {"request": [_http.hf_request_event_hook]}
        huggingface_hub.set_client_factory(
            lambda: httpx.Client(transport=transport, event_hooks=hooks)
        )
        try:
            yield hub
        finally:
            huggingface_hub.set_client_factory(_http.default_client_factory)


def shrink_saes(patch, width, latents):
    """Some of sae-lens's loaders know the sizes by heart."""
    from sae_lens.saes import sae

    overrides = sae.get_config_overrides
    sizes = {"d_in": width, "d_sae": latents}
    patch.setattr(sae, "get_config_overrides", lambda *names: overrides(*names) | sizes)
