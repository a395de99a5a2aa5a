//! Keeps credentials out of the errors of a store.
//!
//! A client quotes the URL that it called, and a service that refuses a request may
//! quote the request back, token and all.

use std::sync::Arc;

use crate::error::{Error, store_kind};

const HIDDEN: &str = "***";
/// A shorter value is no secret, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;
const MAX_MESSAGE_CHARS: usize = 1_000;

/// The values that a store was given as credentials. We can't know those of an embedder's store.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Vec<String>>);

impl Secrets {
    /// The values of those options whose names suggest a secret.
    pub fn among(options: &[(String, String)]) -> Self {
        let is_secret = |name: &str| {
            ["key", "secret", "token", "password"].iter().any(|word| name.contains(word))
        };
        let mut values = Vec::new();
        for (_, value) in options.iter().filter(|(name, _)| is_secret(name)) {
            values.push(url::form_urlencoded::byte_serialize(value.as_bytes()).collect());
            values.push(value.clone());
        }
        values.retain(|value| value.len() >= MIN_SECRET_BYTES);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(Arc::new(values))
    }

    /// The error in words only: its causes would show again what is hidden here.
    pub fn hide(&self, error: &object_store::Error) -> Error {
        let mut text = error.to_string();
        let causes =
            std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        // Such as "Connection refused", which the client's own words leave out.
        if let Some(root) =
            causes.last().map(ToString::to_string).filter(|root| !text.contains(root))
        {
            text = format!("{text}: {root}");
        }
        let text = self.0.iter().fold(text, |text, secret| text.replace(secret, HIDDEN));
        let words: Vec<_> = without_details(&text).split_whitespace().map(bare_url).collect();
        Error::new(store_kind(error), format!("{:.MAX_MESSAGE_CHARS$}", words.join(" ")))
    }
}

/// Of a service's answer in XML, keeps only the code and the first line of the message.
fn without_details(text: &str) -> String {
    let Some(start) = text.find("<?xml").or_else(|| text.find("<Error")) else {
        return text.to_owned();
    };
    let element = |name: &str| text.split_once(name)?.1.split(['<', '\n']).next();
    let kept: Vec<_> = ["<Code>", "<Message>"].into_iter().filter_map(element).collect();
    format!("{}{}", &text[..start], kept.join(": "))
}

/// Takes the user, the password and the query out of a word that holds a URL.
pub fn bare_url(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else {
        return word.to_owned();
    };
    let rest = rest.split('?').next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_the_cause_and_loses_what_could_be_a_credential() {
        let options = [("token", "a+b/c="), ("region", "north")];
        let secrets = Secrets::among(&options.map(|(name, value)| (name.into(), value.into())));
        let said = "GET http://me:pw@host/t/e?sig=s in north, as a+b/c= or a%2Bb%2Fc%3D: <?xml?>\n\
            <Error><Code>Denied</Code><Message>No.\nId:1</Message><Token-0>other</Token-0></Error>";
        let error =
            secrets.hide(&object_store::Error::Generic { store: "S3", source: said.into() });
        assert_eq!(
            error.to_string(),
            "Generic S3 error: GET http://host/t/e in north, as *** or ***: Denied: No."
        );
        assert!(std::error::Error::source(&error).is_none());
    }
}
