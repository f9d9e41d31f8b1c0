//! References to a topology's secrets, written `${secret:NAME}` in a component's options.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::problems::Findings;
use crate::{Component, Draft, Options, Role, Topology};

const OPENING: &str = "${secret:";
const LONGEST_NAME: usize = 64;

/// What a secret may be called, in words for an error.
pub const SECRET_NAME_RULE: &str = "a secret's name has 1 to 64 ASCII letters, digits, `-` and `_`";

/// Whether a secret may be called this.
pub fn is_secret_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether an option's text refers to a secret, and so is not whole until a task starts.
pub fn mentions_secret(text: &str) -> bool {
    text.contains(OPENING)
}

/// A secret as it is written in a URL's user name or password.
pub fn secret_in_url(value: &str) -> String {
    utf8_percent_encode(value, NON_ALPHANUMERIC).to_string()
}

/// For each reference, its name if that is sound, and the text up to the next.
fn references(text: &str) -> impl Iterator<Item = Option<(&str, &str)>> {
    text.split(OPENING).skip(1).map(|piece| piece.split_once('}').filter(|(name, _)| is_secret_name(name)))
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(entries) => entries.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

fn fill<E>(value: &mut Value, look_up: &impl Fn(&str) -> Result<String, E>) -> Result<(), E> {
    match value {
        Value::String(text) if mentions_secret(text) => filled(text, look_up).map(|whole| *text = whole),
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, look_up)),
        Value::Object(entries) => entries.values_mut().try_for_each(|entry| fill(entry, look_up)),
        _ => Ok(()),
    }
}

fn filled<E>(text: &str, look_up: &impl Fn(&str) -> Result<String, E>) -> Result<String, E> {
    let start = text.split(OPENING).next().unwrap_or_default();
    let parts: Vec<_> = references(text).flatten().collect();
    let (mut whole, mut written) = (start.to_owned(), start.to_owned());
    for (place, (name, rest)) in parts.iter().enumerate() {
        let after: String = parts[place..].iter().map(|(_, rest)| *rest).collect();
        let value = look_up(name)?;
        whole += &if is_before_host(&written, &after) { secret_in_url(&value) } else { value };
        whole += rest;
        written += rest;
    }
    Ok(whole)
}

/// Whether what lies between these texts is in a URL's user name or password, where `@` or `/` would end it.
fn is_before_host(before: &str, after: &str) -> bool {
    let is_border = |c: char| "@/?#".contains(c) || c.is_whitespace();
    before.rsplit_once("://").is_some_and(|(_, user)| !user.contains(is_border))
        && after.chars().find(|c| is_border(*c)) == Some('@')
}

impl Component {
    /// The secrets that its options refer to.
    pub fn secrets(&self) -> BTreeSet<&str> {
        self.options.values().flat_map(texts).flat_map(references).flatten().map(|(name, _)| name).collect()
    }

    /// Its options, with each secret in place of its references.
    pub fn options_with_secrets<E>(&self, look_up: impl Fn(&str) -> Result<String, E>) -> Result<Options, E> {
        let mut options = self.options.clone();
        options.values_mut().try_for_each(|value| fill(value, &look_up)).map(|()| options)
    }
}

impl Topology {
    /// The secrets that its components' options refer to.
    pub fn secrets(&self) -> BTreeSet<&str> {
        self.components.iter().flat_map(Component::secrets).collect()
    }

    /// Whether a new attempt makes new instances of this component. Those of any other live through it.
    pub fn is_rebuilt_by_rollback(&self, component: &Component) -> bool {
        let traits = component.traits;
        match component.role {
            Role::Spout => traits.rewinds,
            Role::Bolt => self.rolls_back() && (traits.restorable || traits.stateful),
        }
    }
}

/// Refuses references that would not be filled in, and so be taken for the secret itself.
pub(crate) fn check(topology: &Topology, draft: &Draft, findings: &mut Findings) {
    let mut configs = vec![(&topology.config, &draft.source)];
    for (given, component) in draft.components.iter().filter_map(|given| Some((given, topology.component(&given.id)?)))
    {
        configs.push((&component.config, &given.source));
        for (option, value) in &component.options {
            let (title, source) = (given.title(), given.source.at("options").at(option));
            let mut mentions = texts(value).into_iter().flat_map(references).peekable();
            if mentions.peek().is_some() && component.paths.iter().any(|path| path.option == *option) {
                findings.refuse(source, format!("{title}: `{option}` is checked at submit, so it cannot be a secret"));
            } else if mentions.any(|reference| reference.is_none()) {
                findings.refuse(source, format!("{title}: write `{OPENING}NAME}}` in `{option}`; {SECRET_NAME_RULE}"));
            }
        }
    }
    for (config, source) in configs {
        for (key, _) in config.iter().filter(|(_, value)| texts(value).into_iter().any(mentions_secret)) {
            let advice = "use a `shell` component's `env`, or `context.secret` in Rust";
            let cause = format!("`{key}` refers to a secret, which only a component's options can; {advice}");
            findings.refuse(source.at("config").at(key), cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn whole(mut value: Value) -> Value {
        fill(&mut value, &|name| Ok::<_, ()>(format!("{name}@/${{secret:x}}"))).unwrap();
        value
    }

    #[test]
    fn references_are_filled_in_once_at_any_depth() {
        let given = json!({ "a": ["x ${secret:p} y ${HOME}"], "b": { "c": "${secret:q}" }, "n": 1 });
        let expected = json!({ "a": ["x p@/${secret:x} y ${HOME}"], "b": { "c": "q@/${secret:x}" }, "n": 1 });
        assert_eq!(whole(given), expected);
    }

    #[test]
    fn only_a_urls_user_and_password_are_percent_encoded() {
        let encoded = "%40%2F%24%7Bsecret%3Ax%7D";
        assert_eq!(whole("pg://${secret:u}:${secret:p}@h/d".into()), format!("pg://u{encoded}:p{encoded}@h/d"));
        assert_eq!(whole("https://${secret:h}/a@b".into()), "https://h@/${secret:x}/a@b");
        assert_eq!(whole("${secret:u}@h".into()), "u@/${secret:x}@h");
    }

    #[test]
    fn an_unclosed_or_oddly_named_reference_is_unsound() {
        for text in ["${secret:a", "${secret:}", "${secret: a}", "${secret:a/b}"] {
            assert_eq!(references(text).collect::<Vec<_>>(), [None], "{text}");
        }
    }
}
