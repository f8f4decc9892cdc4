//! Judging where `fetch` and commands connect to.

use musher_protocol::{Mode, Rights, text::matches_wildcard};
use url::{Position, Url};

use crate::{
    Policy, Verdict,
    rules::{Rule, Rules},
    url_pattern::{UrlPattern, host_of},
};

/// Sites that `fetch` reads unasked. A site belongs here only if no stranger can learn what it was
/// asked for: it shows no visitor logs to authors, and fetches nothing that a URL names.
const DOCUMENTATION: &[&str] = &[
    "developer.mozilla.org",
    "doc.rust-lang.org",
    "docs.docker.com",
    "docs.oracle.com",
    "docs.python.org",
    "docs.rs",
    "en.cppreference.com",
    "git-scm.com",
    "kubernetes.io",
    "man7.org",
    "nodejs.org",
    "peps.python.org",
    "react.dev",
    "www.postgresql.org",
    "www.rfc-editor.org",
    "www.sqlite.org",
    "www.typescriptlang.org",
];

/// What a command asks the sandbox's proxy for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    /// A tunnel's has no path, and is `http` only on port 80.
    pub url: Url,
    /// Whether it is a `CONNECT`, in which no request can be seen.
    pub is_tunnel: bool,
}

impl Destination {
    /// The host as `sandbox.hosts` would name it, with the port unless that is 80 or 443.
    pub fn name(&self) -> String {
        name_of(&self.url)
    }
}

impl Policy {
    /// Lets `fetch` and commands reach the entries of `sandbox.hosts`.
    #[must_use]
    pub fn with_hosts(mut self, hosts: &[String]) -> Self {
        let patterns = hosts.iter().filter_map(|host| UrlPattern::parse(host).ok());
        std::sync::Arc::make_mut(&mut self.0).hosts = patterns.collect();
        self
    }

    /// Judges a request of `fetch`. `is_private` says whether it needs the approval of a private
    /// address.
    pub fn url(&self, url: &Url, is_private: bool, rights: &Rights) -> Verdict {
        if is_from_person(url, rights) {
            return self.redirect(url, false, rights);
        }
        let name = name_of(url);
        let is_free = is_private
            || rights.mode == Mode::Yolo
            || (url.scheme() == "https" && DOCUMENTATION.contains(&name.as_str()))
            || allows(&self.0.allow, url)
            || self.is_listed(url)
            || rights.grants.contains(&connecting_to(&name));
        let by_host = match is_free {
            true => Verdict::Allow,
            false => Verdict::ask(unlisted(&name), vec![format!("fetch from {name}")], rights),
        };
        self.redirect(url, is_private, rights).and(by_host)
    }

    /// Judges a request that tells its host nothing new, by the rules and the address alone.
    pub fn redirect(&self, url: &Url, is_private: bool, rights: &Rights) -> Verdict {
        let origin = url.origin().ascii_serialization();
        let action = format!("fetching this URL from {origin}");
        if let Some(rule) = against(&self.0.deny, url) {
            return Verdict::forbidden(&action, rule);
        }
        let mut verdict = self.by_name("fetch", rights);
        if let Some(rule) = against(&self.0.ask, url) {
            verdict =
                verdict.and(Verdict::ruled(&action, rule, format!("fetch from {origin}"), rights));
        }
        let is_spared = match rights.mode {
            Mode::ReadOnly => false,
            Mode::Ask | Mode::Auto => {
                // An imported rule opens a private address only by naming its host.
                let target = &url[Position::BeforePath..Position::AfterQuery];
                allows(&self.0.own_allow, url)
                    || matching(&self.0.allow, url, target).is_some_and(|it| !it.contains('*'))
            }
            Mode::Yolo => true,
        };
        if is_private && !is_spared && !self.is_listed(url) {
            let grant = format!("fetch from the private address {origin}");
            verdict = verdict.and(Verdict::ask(private(&name_of(url)), vec![grant], rights));
        }
        verdict
    }

    /// Judges a connection from a sandboxed command by the `deny` and `ask` rules on URLs.
    pub fn connection_by_rules(&self, to: &Destination, rights: &Rights) -> Verdict {
        let action = format!("connecting to {}", to.name());
        let (deny, ask) = (&self.0.deny, &self.0.ask);
        let on_host = || deny.urls.iter().chain(&ask.urls).filter(|it| it.pattern.is_on(&to.url));
        let (denies, asks) = if to.is_tunnel {
            let on_all = |rule: &&Rule<UrlPattern>| rule.pattern.covers_host_of(&to.url);
            // A rule on some paths cannot be held against a tunnel, so the person decides.
            let (denies, asks) = (deny.urls.iter().find(on_all), on_host().next());
            (denies.map(|rule| rule.text.as_str()), asks.map(|rule| rule.text.as_str()))
        } else {
            (against(deny, &to.url), against(ask, &to.url))
        };
        let grant = || format!("{} despite a rule", connecting_to(&to.name()));
        match (denies, asks) {
            (Some(rule), _) => Verdict::forbidden(&action, rule),
            (None, Some(rule)) => Verdict::ruled(&action, rule, grant(), rights),
            (None, None) => Verdict::Allow,
        }
    }

    /// Judges a connection from a sandboxed command to a host that is no package manager's, rules
    /// aside. `is_private` is as for [`Policy::url`].
    pub fn connection_by_host(
        &self,
        to: &Destination,
        is_private: bool,
        rights: &Rights,
    ) -> Verdict {
        let name = to.name();
        if self.is_listed(&to.url) {
            Verdict::Allow
        } else if is_private {
            let grant = connecting_to(&format!("the private address {name}"));
            Verdict::ask(private(&name), vec![grant], rights)
        } else {
            Verdict::ask(unlisted(&name), vec![connecting_to(&name)], rights)
        }
    }

    /// Whether `sandbox.hosts` has it. Unlike a rule, an entry covers subdomains only with `*.`.
    fn is_listed(&self, url: &Url) -> bool {
        let is_entry =
            |it: &UrlPattern| matches_wildcard(&it.host, host_of(url)) && it.has_port(url);
        self.0.hosts.iter().any(is_entry)
    }
}

/// Whether the person wrote `url` in a prompt or a steer.
pub fn is_from_person(url: &Url, rights: &Rights) -> bool {
    let is_same = |other: Url| other[..Position::AfterQuery] == url[..Position::AfterQuery];
    rights.urls.iter().any(|text| Url::parse(text).is_ok_and(is_same))
}

fn name_of(url: &Url) -> String {
    match url.port_or_known_default() {
        None | Some(80 | 443) => host_of(url).into(),
        Some(port) => format!("{}:{port}", host_of(url)),
    }
}

fn connecting_to(name: &str) -> String {
    format!("connect to {name}")
}

fn unlisted(name: &str) -> String {
    format!("The host {name} needs approval, or an entry in `sandbox.hosts`.")
}

fn private(name: &str) -> String {
    format!(
        "{name} is a private address: this machine or its network. It needs approval, or an entry \
         in `sandbox.hosts`."
    )
}

/// The first of `rules` that restricts `url`.
fn against<'a>(rules: &'a Rules, url: &Url) -> Option<&'a str> {
    let target = &url[Position::BeforePath..Position::AfterQuery];
    // A server takes `/%61dmin` for `/admin`, so a rule against the one holds for the other.
    let decoded = percent_encoding::percent_decode_str(target).decode_utf8_lossy();
    matching(rules, url, target).or_else(|| matching(rules, url, &decoded))
}

fn allows(rules: &Rules, url: &Url) -> bool {
    let target = &url[Position::BeforePath..Position::AfterQuery];
    rules.naming("fetch").or(matching(rules, url, target)).is_some()
}

fn matching<'a>(rules: &'a Rules, url: &Url, target: &str) -> Option<&'a str> {
    let rule = rules.urls.iter().find(|rule| rule.pattern.matches(url, target))?;
    Some(&rule.text)
}
