//! One provider: its table laid over its preset.

use musher_protocol::{Api, Dialect, KeySource, OAuthSettings, Secret};
use url::{Host, Url};

use crate::{
    Env,
    catalogue::maker_of,
    keys::{OAuthTable, ProviderTable},
    presets::Preset,
    shape::is_url,
};

impl OAuthTable {
    pub(crate) fn settings(&self) -> Result<OAuthSettings, String> {
        let Self { client_id, token_url, device_url, authorize_url, scopes } = self.clone();
        let lacks = |key| format!("its oauth table has no {key}; add one");
        let client_id = client_id.ok_or_else(|| lacks("client_id"))?;
        let token_url = token_url.ok_or_else(|| lacks("token_url"))?;
        if device_url.is_none() && authorize_url.is_none() {
            return Err(lacks("device_url or authorize_url"));
        }
        Ok(OAuthSettings { client_id, token_url, device_url, authorize_url, scopes })
    }
}

/// Whether a server charges for the tokens of a model.
pub(crate) enum Billing {
    Free,
    Metered,
    /// It is on the user's own network, and could be a model server or a gateway.
    Unknown,
}

/// Errors are clauses about "it", the provider.
pub(crate) struct Provider<'a> {
    pub(crate) name: &'a str,
    pub(crate) table: &'a ProviderTable,
    pub(crate) preset: Option<&'static Preset>,
    pub(crate) has_login: bool,
    pub(crate) env: &'a Env,
}

impl Provider<'_> {
    pub(crate) fn base_url(&self) -> Result<String, String> {
        let variables = self.preset.map(|preset| preset.base_url_variables().join(" or "));
        match (self.given_url(), variables) {
            (Some(url), Some(variables)) if !is_url(url) => {
                Err(format!("its base URL is not an http:// or https:// URL; correct {variables}"))
            }
            (Some(url), _) => Ok(url.into()),
            (None, Some(variables)) => {
                Err(format!("it has no base_url; add one, or set {variables}"))
            }
            (None, None) => Err("it has no base_url; add one".into()),
        }
    }

    fn given_url(&self) -> Option<&str> {
        let url = self.table.base_url.as_deref().or_else(|| self.preset?.base_url);
        url.map(|url| url.trim_end_matches('/'))
    }

    fn host(&self) -> Option<&'static Preset> {
        Preset::hosting(self.given_url()?)
    }

    /// `OPENAI_BASE_URL` is how people reach any server that copies Chat Completions.
    fn is_openai_in_name_only(&self) -> bool {
        let is_openai = |preset: Option<&Preset>| preset.is_some_and(|it| it.name == "openai");
        is_openai(self.preset) && !is_openai(self.host())
    }

    pub(crate) fn dialect(&self) -> Dialect {
        let named = self.preset.filter(|_| !self.is_openai_in_name_only());
        let inferred = self.host().or(named).map(|preset| preset.dialect);
        self.table.dialect.or(inferred).unwrap_or_default()
    }

    pub(crate) fn api(&self) -> Api {
        let is_compatible_path = self.given_url().is_some_and(|url| url.ends_with("/openai"));
        let inferred = match self.preset.or(self.host()).map(|preset| preset.api) {
            Some(Api::Gemini) if is_compatible_path => Api::OpenaiChat,
            Some(api) if !self.is_openai_in_name_only() => api,
            _ => Api::OpenaiChat,
        };
        self.table.api.unwrap_or(inferred)
    }

    /// The name under which the catalogue has this provider's models.
    pub(crate) fn vendor(&self) -> Option<&'static str> {
        Preset::speaking(self.dialect()).or(self.preset).map(|preset| preset.name)
    }

    pub(crate) fn billing(&self, model: &str) -> Billing {
        let is_nearby = self.given_url().is_some_and(is_private);
        let has_key = self.key() != Ok(KeySource::None);
        let is_vendors = Preset::speaking(self.dialect()).map(|preset| !preset.domains.is_empty());
        match is_vendors {
            Some(false) if is_nearby || !has_key => Billing::Free,
            // A proxy in front of the vendor.
            Some(true) if has_key => Billing::Metered,
            _ if !is_nearby || maker_of(model).is_some() => Billing::Metered,
            _ => Billing::Unknown,
        }
    }

    pub(crate) fn key_variable(&self) -> Option<String> {
        self.table.api_key_env.clone().or_else(|| self.preset.map(Preset::key_variable))
    }

    pub(crate) fn oauth(&self) -> Result<Option<OAuthSettings>, String> {
        self.table.oauth.as_ref().map(OAuthTable::settings).transpose()
    }

    pub(crate) fn key(&self) -> Result<KeySource, String> {
        if let Some(command) = &self.table.api_key_command {
            return Ok(KeySource::Command(command.clone()));
        }
        if let Some(oauth) = self.oauth()? {
            return Ok(KeySource::OAuth(oauth));
        }
        let variable = self.key_variable();
        if let Some((variable, key)) =
            variable.as_ref().and_then(|name| Some((name, self.env.get(name)?)))
        {
            return Ok(KeySource::Env { variable: variable.into(), key: Secret::new(key) });
        }
        if self.has_login {
            return Ok(KeySource::Stored);
        }
        // A local server or proxy, even behind a vendor's name, may want no key.
        let is_required = self.table.api_key_env.is_some() || self.host().is_some();
        let login = format!("run `musher login {}`", self.name);
        match (is_required, variable) {
            (false, _) => Ok(KeySource::None),
            (true, Some(variable)) => {
                Err(format!("{variable} is not set; export the API key in it, or {login}"))
            }
            (true, None) => Err(format!("it has no key; add api_key_env, or {login}")),
        }
    }

    /// What keeps it from being used now, as far as files and variables show.
    pub(crate) fn problem(&self) -> Option<String> {
        match self.base_url().and_then(|_| self.key()) {
            Ok(KeySource::OAuth(_)) if !self.has_login => {
                Some(format!("you are not signed in; run `musher login {}`", self.name))
            }
            outcome => outcome.err(),
        }
    }
}

/// Whether `url` names this machine or its network, as far as that shows without a look-up.
fn is_private(url: &str) -> bool {
    const ENDINGS: [&str; 6] =
        [".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"];
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => {
            !name.contains('.') || ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
        Some(Host::Ipv4(ip)) => {
            let is_in_a_vpn = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_loopback() || ip.is_unspecified() || ip.is_private() || is_in_a_vpn
        }
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified() || ip.is_unique_local(),
        None => false,
    })
}
