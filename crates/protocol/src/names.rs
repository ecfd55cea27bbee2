//! Names that end up in paths and in git's arguments, so each side checks their form as it parses them.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use checkpost_redact::Redactor;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidName(&'static str);

macro_rules! checked_name {
    ($(#[$meta:meta])* $name:ident, $is_valid:expr, $rule:literal, $pattern:literal) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if Redactor::without_secrets().mask(&text) != text {
                    Err(InvalidName("this holds a credential, and credentials are never stored"))
                } else if is_valid(&text) {
                    Ok(Self(text))
                } else {
                    Err(InvalidName($rule))
                }
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "pattern": $pattern})
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                text.to_owned().try_into()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

fn is_word(text: &str) -> bool {
    (1..=100).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn is_printable(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && !text.contains(char::is_control)
}

checked_name!(
    /// The name of a tenant, a runner or a token, or one of a runner's labels.
    Label,
    is_word,
    "a name is up to 100 letters, digits, `.`, `_` and `-`",
    "^[A-Za-z0-9._-]{1,100}$"
);
checked_name!(
    RepositoryName,
    |text| text.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)),
    "a repository is named OWNER/NAME, in letters, digits, `.`, `_` and `-`",
    "^[A-Za-z0-9._-]{1,100}/[A-Za-z0-9._-]{1,100}$"
);
checked_name!(
    /// Keeps apart the runs of one commit, such as the jobs of a matrix.
    Suite,
    |text| is_printable(text, 200),
    "a suite is a line of up to 200 bytes",
    "^.{1,200}$"
);
checked_name!(
    /// A branch's name, or a full ref.
    GitRef,
    |text| {
        is_printable(text, 255)
            && !text.starts_with(['-', '+', '/'])
            && !text.contains([' ', '~', '^', ':', '?', '*', '[', '\\'])
            && !text.contains("..")
    },
    "this is not the name of a branch or a ref",
    "^[^ ~^:?*]{1,255}$"
);
checked_name!(
    /// Never a remote helper such as `ext::`, which would run a command.
    GitUrl,
    |text| is_printable(text, 1024) && !text.starts_with('-') && !text.split(['/', '[']).next().is_some_and(|it| it.contains("::")),
    "a git URL is an https, ssh or file address, or a path",
    "^.{1,1024}$"
);

impl Default for Suite {
    fn default() -> Self {
        Self("default".into())
    }
}

impl GitRef {
    /// `main` becomes `refs/heads/main`.
    pub fn full(&self) -> Self {
        if self.starts_with("refs/") { self.clone() } else { Self(format!("refs/heads/{self}")) }
    }

    pub fn branch(&self) -> Option<&str> {
        self.strip_prefix("refs/heads/").or((!self.starts_with("refs/")).then_some(self))
    }
}
