//! Secret redaction for strings and streams.
//!
//! A [`Redactor`] knows three kinds of secret: live values (in every common encoding), the shapes of well-known
//! credentials, and the user's own patterns. [`Text`] is what it produces, and the only text that may leave.

mod encodings;
mod environment;
mod excerpt;
mod live;
mod plain;
mod private_key;
mod redactor;
mod shapes;
mod shortened;
mod stream;
mod text;
mod uncoloured;
mod urls;

pub use environment::looks_secret;
pub use plain::{escape_length, plain};
pub use redactor::{MASK, MIN_SECRET_LENGTH, Redactor, Secrets};
pub use stream::RedactingWriter;
pub use text::Text;

type Span = std::ops::Range<usize>;
