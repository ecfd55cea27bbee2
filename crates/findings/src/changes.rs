use std::collections::HashMap;
use std::ops::Range;

/// For each renamed file, its earlier path.
pub type Renames = HashMap<String, String>;

/// Which lines differ from the merge base.
#[derive(Debug, Default)]
pub struct Changes {
    /// Each file that git could compare, with its changed lines in order. Any other counts as changed throughout.
    pub files: HashMap<String, Vec<Range<u32>>>,
}

impl Changes {
    pub fn touches(&self, path: &str, first: u32, last: u32) -> bool {
        self.files.get(path).is_none_or(|changed| {
            let next = changed.partition_point(|lines| lines.end <= first);
            changed.get(next).is_some_and(|lines| lines.start <= last)
        })
    }
}
