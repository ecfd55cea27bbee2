//! Headless Chromium, which can resolve no name and so reaches only loopback.

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use super::{Background, World, command, has_tool, run, until};

pub(crate) struct Browser<'a> {
    world: &'a World,
    client: Client,
    driver_url: String,
    axe: String,
    _driver: Background,
}

impl<'a> Browser<'a> {
    pub(crate) fn open(world: &'a World) -> Option<Self> {
        let find_axe = "node -p 'require.resolve(\"axe-core/axe.min.js\")'";
        if !has_tool("chromedriver --version") || !has_tool(find_axe) {
            return None;
        }
        let axe = std::fs::read_to_string(run(command("sh").args(["-c", find_axe])).stdout.trim()).unwrap();
        // Given port 0, it picks one that is free for IPv6, and exits if that is taken for IPv4.
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut driver = Background::start(
            command("chromedriver").arg(format!("--port={port}")).env("HOME", world.scratch.path("")),
        );
        let driver_url =
            format!("http://127.0.0.1:{}", driver.says("started successfully on port ").trim_end_matches('.'));
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars";
        let mut arguments: Vec<_> =
            flags.split(' ').chain(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]).collect();
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options =
            json!({"args": arguments, "prefs": {"download.default_directory": world.scratch.path("downloads")}});
        let capabilities = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = world
            .runtime
            .block_on(builder.capabilities(capabilities.as_object().unwrap().clone()).connect(&driver_url))
            .unwrap();
        let browser = Self { world, client, driver_url, axe, _driver: driver };
        browser.emulate(1200, "light");
        Some(browser)
    }

    #[track_caller]
    fn wait_for<T, E: std::fmt::Debug>(&self, step: impl Future<Output = Result<T, E>>) -> T {
        self.world.runtime.block_on(step).unwrap()
    }

    /// For what only Chromium's driver can do.
    fn extension(&self, path: &str, body: Value) -> Value {
        let session = self.wait_for(self.client.session_id()).unwrap();
        self.world.send(self.world.http.post(format!("{}/session/{session}/{path}", self.driver_url)).json(&body)).ok()
            ["value"]
            .take()
    }

    fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.extension("goog/cdp/execute", json!({"cmd": method, "params": parameters}))
    }

    pub(crate) fn emulate(&self, width: u32, scheme: &str) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
        );
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// A path, or a whole URL.
    pub(crate) fn go(&self, to: &str) -> &Self {
        self.wait_for(self.client.goto(&format!("{}{to}", if to.starts_with('/') { &self.world.url } else { "" })));
        self
    }

    pub(crate) fn path(&self) -> String {
        self.wait_for(self.client.current_url()).path().into()
    }

    pub(crate) fn evaluate(&self, script: &str) -> Value {
        self.wait_for(self.client.execute(script, Vec::new()))
    }

    pub(crate) fn text(&self) -> String {
        let text = self.world.runtime.block_on(self.client.execute("return document.body.innerText", Vec::new()));
        text.unwrap_or_default().as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub(crate) fn shows(&self, words: &str) -> &Self {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        until(words, || {
            let text = self.text();
            assert!(std::time::Instant::now() < deadline, "no {words:?} in\n{text}");
            text.contains(words).then_some(self)
        })
    }

    #[track_caller]
    fn visible(&self, locator: Locator<'_>) -> fantoccini::elements::Element {
        let mut found = self.wait_for(self.client.find_all(locator)).into_iter();
        let found = found.find(|it| self.wait_for(it.is_displayed()));
        found.unwrap_or_else(|| panic!("no {locator:?} in\n{}", self.text()))
    }

    /// The first visible link or button whose text is `label`, or that and a count.
    #[track_caller]
    pub(crate) fn click(&self, label: &str) -> &Self {
        let path = format!(
            "//*[self::a or self::button or self::summary][normalize-space(.) = '{label}' or normalize-space(text()) = '{label}']"
        );
        self.wait_for(self.visible(Locator::XPath(&path)).click());
        self
    }

    /// Types into the first visible field of this name, or picks the choice that starts so.
    #[track_caller]
    pub(crate) fn fill(&self, name: &str, keys: &str) -> &Self {
        self.wait_for(self.visible(Locator::Css(&format!("[name={name}]"))).send_keys(keys));
        self
    }

    /// Sends keys to whatever has the focus.
    pub(crate) fn press(&self, keys: &str) -> &Self {
        self.wait_for(self.wait_for(self.client.active_element()).send_keys(keys));
        self
    }

    /// The name, in the scratch folder, of the download that ends so.
    pub(crate) fn downloaded(&self, ending: &str) -> String {
        until("a download", || {
            let names = std::fs::read_dir(self.world.scratch.path("downloads"))
                .ok()?
                .map(|it| it.unwrap().file_name().into_string().unwrap());
            names.into_iter().find(|name| name.ends_with(ending)).map(|name| format!("downloads/{name}"))
        })
    }

    /// Wide and light, then narrow and dark: no serious violation, no sideways scrolling, and nothing that the policy blocked.
    /// `CHECKPOST_TEST_SCREENSHOTS` names a folder for pictures.
    #[track_caller]
    pub(crate) fn inspect(&self, name: &str) -> &Self {
        const AUDIT: &str =
            "axe.run().then(found => arguments[0](found.violations.filter(it => /serious|critical/.test(it.impact))
            .map(it => [it.id, it.nodes[0].html, it.nodes[0].failureSummary])))";
        self.evaluate(&self.axe);
        for (width, scheme) in [(375, "dark"), (1200, "light")] {
            self.emulate(width, scheme);
            if let Ok(folder) = std::env::var("CHECKPOST_TEST_SCREENSHOTS") {
                let picture = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
                let bytes = base64::Engine::decode(
                    &base64::engine::general_purpose::STANDARD,
                    picture["data"].as_str().unwrap(),
                );
                std::fs::write(format!("{folder}/{name}-{scheme}.png"), bytes.unwrap()).unwrap();
            }
            assert_eq!(self.wait_for(self.client.execute_async(AUDIT, Vec::new())), json!([]), "{name}, {scheme}");
            assert_eq!(self.evaluate("return document.documentElement.scrollWidth"), width, "{name} scrolls sideways");
        }
        let complaints = self.extension("se/log", json!({"type": "browser"}));
        assert!(complaints.as_array().unwrap().iter().all(|it| it["source"] == "network"), "{name}: {complaints}");
        self
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.world.runtime.block_on(self.client.clone().close());
    }
}
