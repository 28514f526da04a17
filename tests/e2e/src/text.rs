use serde_json::Value;

/// Asserts that `text` holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Readers that fail on a value of the wrong type, where indexing would give a silent null.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    /// The item of a list that has exactly one.
    fn only(&self) -> &Value;
    /// The items of a list of strings, sorted. A lone string counts as a list, as in IAM.
    fn texts(&self) -> Vec<&str>;
    /// One text field of each item of a list, sorted.
    fn each(&self, field: &str) -> Vec<&str>;
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        let Self::String(text) = self else { panic!("not a string: {self}") };
        text
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        let Self::Array(items) = self else { panic!("not a list: {self}") };
        items
    }

    #[track_caller]
    fn only(&self) -> &Value {
        let [item] = self.items() else { panic!("not exactly one item: {self:#}") };
        item
    }

    #[track_caller]
    fn texts(&self) -> Vec<&str> {
        match self {
            Self::String(text) => vec![text],
            _ => sorted(self.items().iter()),
        }
    }

    #[track_caller]
    fn each(&self, field: &str) -> Vec<&str> {
        sorted(self.items().iter().map(|item| &item[field]))
    }
}

fn sorted<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<&'a str> {
    let mut texts: Vec<_> = values.map(Json::text).collect();
    texts.sort_unstable();
    texts
}
