//! Which files of a chart's folder stay out of its archive.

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
    parts: Vec<Vec<Token>>,
}

enum Token {
    Star,
    /// A character in one of these ranges or, if negated, in none.
    One(bool, Vec<(char, char)>),
}

impl Ignore {
    pub(super) fn parse(text: &str) -> Result<Self, Problems> {
        let mut rules = Vec::new();
        let mut problems = Problems::default();
        let lines = text.lines().chain(ALWAYS.lines()).map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match Rule::parse(line) {
                Some(rule) => rules.push(rule),
                None => problems.add(format!(
                    "holds {}, which Helm takes for no pattern",
                    quoted(line)
                )),
            }
        }
        if rules.len() > MAX_RULES {
            problems.add(format!("has over {MAX_RULES} patterns"));
        }
        problems.or_ok(Self(rules))
    }

    /// The last rule that matches decides.
    pub(super) fn covers(&self, path: &str, is_folder: bool) -> bool {
        let names: Vec<Vec<char>> = path.split('/').map(|name| name.chars().collect()).collect();
        let applies = |rule: &&Rule| {
            let names = &names[if rule.is_path { 0 } else { names.len() - 1 }..];
            (is_folder || !rule.only_folders)
                && rule.parts.len() == names.len()
                && rule
                    .parts
                    .iter()
                    .zip(names)
                    .all(|(part, name)| matches(part, name))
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
            parts: parts.map(tokens).collect::<Option<_>>()?,
        })
    }
}

fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let mut rest = pattern.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = rest.next() {
        tokens.push(match first {
            '*' => Token::Star,
            '?' => Token::One(true, Vec::new()),
            '[' => {
                let negated = rest.next_if_eq(&'^').is_some();
                let mut ranges = Vec::new();
                while rest.next_if_eq(&']').is_none() {
                    let low = rest.next()?;
                    let high = rest.next_if_eq(&'-').map_or(Some(low), |_| rest.next())?;
                    ranges.push((low, high));
                }
                Token::One(negated, ranges)
            }
            _ => {
                let literal = if first == '\\' { rest.next()? } else { first };
                Token::One(false, vec![(literal, literal)])
            }
        });
    }
    Some(tokens)
}

fn matches(tokens: &[Token], name: &[char]) -> bool {
    // Whether the tokens so far can stand for each prefix of the name.
    let mut reached: Vec<_> = (0..=name.len()).map(|length| length == 0).collect();
    for token in tokens {
        match token {
            Token::Star => (1..reached.len()).for_each(|at| reached[at] |= reached[at - 1]),
            Token::One(negated, ranges) => {
                for (at, c) in name.iter().enumerate().rev() {
                    let within = ranges.iter().any(|(low, high)| (low..=high).contains(&c));
                    reached[at + 1] = reached[at] && within != *negated;
                }
                reached[0] = false;
            }
        }
    }
    reached[name.len()]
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
}
