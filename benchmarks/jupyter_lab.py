"""A real JupyterLab on loopback, in headless Chromium: for the widgets' tests and timings.

Neither program contacts another host, or reads or changes the user's own settings.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

PICTURE = ".flavtag-picture .widget-html-content > svg"
SETUP = """import warnings
import flavtag
from flavtag import widgets
warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
def tag(events, chain):
    return flavtag.tag(flavtag.reconstruct(events, chain))
"""
# Ends when three round trips to the kernel in a row have met no message of a widget.
_ROUND_TRIP = """async () => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    for (let quiet = 0; quiet < 3; ) {
        let n = 0;
        const count = (_, {msg}) => { n += msg.header.msg_type == "comm_msg" };
        kernel.anyMessage.connect(count);
        await kernel.requestExecute({code: "", silent: true}).done;
        await new Promise(done => setTimeout(done, 50));
        kernel.anyMessage.disconnect(count);
        quiet = n || kernel.status == "busy" ? 0 : quiet + 1;
    }
}"""
_PATIENCE = 120  # seconds
_SERVER_OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LanguageServerManager.autodetect=False",
)
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_BROWSER_OPTIONS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_FOLDERS = (
    *("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"),
    *("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"),
)


def find_chromium():
    names = (os.environ.get("FLAVTAG_CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


@contextmanager
def _server(folder):
    """Yield the address and the token of a JupyterLab that serves a folder."""
    folders = {name: folder / f".{name.lower()}" for name in _FOLDERS}
    for plugin, values in _SETTINGS.items():
        path = folders["JUPYTERLAB_SETTINGS_DIR"] / f"@jupyterlab/{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token, log = secrets.token_hex(), folder / "server.log"
    environment = os.environ | {name: str(path) for name, path in folders.items()}
    command = [sys.executable, "-m", "jupyterlab", *_SERVER_OPTIONS]
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment | {"JUPYTER_TOKEN": token}, stderr=output
        )
    try:
        deadline = time.monotonic() + _PATIENCE
        while "is running at" not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.1)
        (record,) = folders["JUPYTER_RUNTIME_DIR"].glob("jpserver-*.json")
        yield json.loads(record.read_text())["url"], token
    finally:
        server.terminate()
        server.wait()


class Lab:
    """A page of JupyterLab, and the addresses that it has asked for."""

    def __init__(self, page, folder, address, token):
        self.page, self.folder, self.address, self._token = page, folder, address, token
        self.requests = []
        page.set_default_timeout(1000 * _PATIENCE)
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, name, cells):
        """Write a notebook and open it."""
        notebook = nbformat.v4.new_notebook(cells=cells)
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)
        self.page.goto(f"{self.address}doc/tree/{name}?token={self._token}")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )

    def wait_for_kernel(self):
        self.page.evaluate(_ROUND_TRIP)

    @contextmanager
    def another_page(self):
        with self.page.context.browser.new_page() as page:
            yield Lab(page, self.folder, self.address, self._token)

    def run(self, sources):
        """Run named cells in a new notebook. Return each one's output, by its name."""
        self.open("live.ipynb", [nbformat.v4.new_code_cell(code) for code in sources.values()])
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').catch(() => 0)")
        errors = self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        if errors.count():
            raise RuntimeError("\n".join(errors.all_inner_texts()))
        outputs = self.page.locator(".jp-CodeCell .jp-Cell-outputArea")
        return {name: outputs.nth(number) for number, name in enumerate(sources)}


def control(output, label):
    """The control with this label in a cell's output."""
    return output.locator(".widget-inline-hbox", has=output.page.get_by_text(label, exact=True))


@contextmanager
def jupyter_lab(folder, scale=1):
    with _server(folder) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_BROWSER_OPTIONS)
        page = browser.new_page(viewport={"width": 1360, "height": 1100}, device_scale_factor=scale)
        yield Lab(page, folder, address, token)
        browser.close()
