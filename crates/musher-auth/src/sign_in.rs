//! What the two sign-in flows share.

use musher_protocol::OAuthSettings;

use crate::{
    AuthError, Credentials, Prompt, Subject, browser, device,
    endpoint::private_url,
    file::{Entry, Issuer},
};

impl Credentials {
    /// Signs in and stores the tokens: by device code if `oauth` has a `device_url`, else by
    /// authorization code with PKCE. `resource` is an MCP server's URL, and `None` for a provider.
    ///
    /// Dropping the future gives up. What was stored before stays unless this succeeds.
    pub async fn sign_in(
        &self,
        subject: &Subject,
        oauth: &OAuthSettings,
        resource: Option<&str>,
        show: impl FnOnce(Prompt),
    ) -> Result<(), AuthError> {
        // A file that cannot take the tokens is reported before the user does any work.
        self.snapshot().await?;
        let issuer = Issuer {
            token_url: oauth.token_url.clone(),
            client_id: oauth.client_id.clone(),
            resource: resource.map(Into::into),
        };
        let mut form = issuer.form();
        form.extend((!oauth.scopes.is_empty()).then(|| ("scope", oauth.scopes.join(" "))));
        let flow = async {
            private_url("token_url", &oauth.token_url)?;
            match (&oauth.device_url, &oauth.authorize_url) {
                (Some(url), _) => {
                    device::sign_in(private_url("device_url", url)?, form, issuer, show).await
                }
                (None, Some(url)) => {
                    browser::sign_in(private_url("authorize_url", url)?, form, issuer, show).await
                }
                (None, None) => Err(AuthError::lasting(
                    "its `oauth` table needs `device_url` or `authorize_url`",
                )),
            }
        };
        let tokens = flow.await.map_err(|error| AuthError {
            message: format!("Cannot sign in to {subject}: {error}."),
            ..error
        })?;
        self.set(subject, Some(Entry::Oauth(tokens))).await.map(drop)
    }
}
