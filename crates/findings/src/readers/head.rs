//! What a report's beginning shows of its format.

pub(super) struct Head<'a> {
    pub(super) text: &'a str,
    /// The keys of the outermost JSON object, or of the first object in an outermost array.
    keys: Vec<&'a str>,
    root: Option<&'a str>,
}

impl<'a> Head<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let start = text.trim_start();
        Self { text, keys: first_keys(start), root: start.starts_with('<').then(|| root_element(start)).flatten() }
    }

    pub(super) fn is_object_with(&self, key: &str) -> bool {
        !self.is_array() && self.keys.contains(&key)
    }

    pub(super) fn is_array_with(&self, key: &str) -> bool {
        self.is_array() && self.keys.contains(&key)
    }

    pub(super) fn is_empty_array(&self) -> bool {
        self.text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim() == "]")
    }

    pub(super) fn is_json(&self) -> bool {
        !self.keys.is_empty()
    }

    fn is_array(&self) -> bool {
        self.text.trim_start().starts_with('[')
    }

    pub(super) fn has_root(&self, name: &str) -> bool {
        self.root == Some(name)
    }

    /// Never true of an XML document, whatever text it carries.
    pub(super) fn has_line(&self, test: impl Fn(&str) -> bool) -> bool {
        self.root.is_none() && self.text.split(['\n', '\r']).any(test)
    }
}

fn first_keys(text: &str) -> Vec<&str> {
    let mut keys = Vec::new();
    let Some(mut rest) = text.strip_prefix('[').unwrap_or(text).trim_start().strip_prefix('{') else { return keys };
    // Stops at the first value that the head does not hold whole.
    while let Some((key, after_key)) = rest.trim_start().strip_prefix('"').and_then(|it| it.split_once('"')) {
        keys.push(key);
        let Some(value) = after_key.trim_start().strip_prefix(':') else { break };
        let mut values = serde_json::Deserializer::from_str(value).into_iter::<serde::de::IgnoredAny>();
        let after_value = values.next().and_then(Result::ok).map(|_| &value[values.byte_offset()..]);
        let Some(next) = after_value.and_then(|it| it.trim_start().strip_prefix(',')) else { break };
        rest = next;
    }
    keys
}

fn root_element(mut text: &str) -> Option<&str> {
    loop {
        text = &text[text.find('<')? + 1..];
        if text.starts_with("!--") {
            text = text.split_once("-->")?.1;
        } else if !text.starts_with(['?', '!']) {
            let name = text.split(|character: char| character.is_whitespace() || "/>".contains(character)).next()?;
            return name.rsplit(':').next();
        }
    }
}
