//! Which files of a chart's folder stay out of its archive.

use glob::Pattern;

use crate::message::problem::Problems;
use crate::message::quoted;

/// Helm's own default, and what Git and macOS leave in a folder unasked.
const ALWAYS: &str = "templates/.?*\n.git\n.DS_Store";
const MAX_RULES: usize = 500;

pub(super) struct Ignore(Vec<Rule>);

struct Rule {
    keeps: bool,
    only_folders: bool,
    /// A pattern with no slash is for a name at any depth.
    is_path: bool,
    /// One for each level, so that no wildcard matches a slash.
    parts: Vec<Pattern>,
}

impl Ignore {
    pub(super) fn parse(text: &str) -> Result<Self, Problems> {
        let mut rules = Vec::new();
        let mut problems = Problems::default();
        let lines = text.lines().chain(ALWAYS.lines()).map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match Rule::parse(line) {
                Some(rule) => rules.push(rule),
                None => {
                    problems.add(format!("holds {}, which Helm takes for no pattern", quoted(line)))
                }
            }
        }
        if rules.len() > MAX_RULES {
            problems.add(format!("has over {MAX_RULES} patterns"));
        }
        problems.or_ok(Self(rules))
    }

    /// The last rule that matches decides.
    pub(super) fn covers(&self, path: &str, is_folder: bool) -> bool {
        let names: Vec<_> = path.split('/').collect();
        let applies = |rule: &&Rule| {
            let names = &names[if rule.is_path { 0 } else { names.len() - 1 }..];
            (is_folder || !rule.only_folders)
                && rule.parts.len() == names.len()
                && rule.parts.iter().zip(names).all(|(part, name)| part.matches(name))
        };
        self.0.iter().rfind(applies).is_some_and(|rule| !rule.keeps)
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let path = pattern.strip_suffix('/').unwrap_or(pattern);
        let parts = path.strip_prefix('/').unwrap_or(path).split('/');
        (!line.contains("**") && line.len() <= 255).then_some(Self {
            keeps: pattern != line,
            only_folders: path != pattern,
            is_path: path.contains('/'),
            parts: parts.map(go_pattern).collect::<Option<_>>()?,
        })
    }
}

/// Helm has Go's syntax, in which `\` escapes, and a class is negated by `^` and not by `!`.
fn go_pattern(text: &str) -> Option<Pattern> {
    let mut pattern = String::new();
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        match next {
            '\\' => pattern += &Pattern::escape(&rest.next()?.to_string()),
            '[' => {
                let (class, after) = rest.as_str().split_once(']')?;
                rest = after.chars();
                // No name has a slash. That range lets a class be empty, or start with `!`.
                pattern += &match class.strip_prefix('^') {
                    Some(negated) => format!("[!/-/{negated}]"),
                    None => format!("[/-/{class}]"),
                };
            }
            other => pattern.push(other),
        }
    }
    Pattern::new(&pattern).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_to_helm() {
        let rules = "# ours\r\n*.sw[o-p]\nci/\n/top.txt\ndocs/*.md\n!docs/keep.md\n";
        let ignore = Ignore::parse(rules).unwrap();
        for (path, is_folder, covered) in [
            ("a/b.swp", false, true),
            ("a/b.swx", false, false),
            ("a/ci", true, true),
            ("a/ci", false, false),
            ("top.txt", false, true),
            ("a/top.txt", false, false),
            ("docs/a.md", false, true),
            ("docs/a/b.md", false, false),
            ("docs/keep.md", false, false),
            ("templates/.draft", false, true),
            ("templates/a.yaml", false, false),
        ] {
            assert_eq!(ignore.covers(path, is_folder), covered, "{path}");
        }
        assert!(Ignore::parse("a/**").is_err() && Ignore::parse("[a").is_err());
    }

    #[test]
    fn classes_and_escapes_are_gos() {
        for (pattern, covered, kept) in [
            ("[^a]", "b", "a"),
            ("[!a]", "a", "b"),
            ("[-a]", "-", "0"),
            ("a[^]", "ab", "a"),
            ("a*\n!a[]", "ab", "b"),
            ("[!a]", "!", "b"),
            (r"a\*", "a*", "ab"),
            (r"\[a]", "[a]", "a"),
            ("*a", ".a", "A"),
            ("{a,b}", "{a,b}", "a"),
        ] {
            let ignore = Ignore::parse(pattern).unwrap();
            assert!(ignore.covers(covered, false), "{pattern}");
            assert!(!ignore.covers(kept, false), "{pattern}");
        }
    }
}
