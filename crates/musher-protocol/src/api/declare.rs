//! The macro that turns the list of methods into types.

/// Declares a struct that can be read, written and described, unless it exists already.
macro_rules! wire_struct {
    ($(#[$meta:meta])* $name:ident) => {};
    ($(#[$meta:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }
    };
}

/// Takes `ACCESS "name" Params { .. } -> Result { .. };` for each method.
macro_rules! methods {
    ($(
        $(#[$meta:meta])*
        $access:ident $name:literal $params:ident $({ $($params_fields:tt)* })?
            -> $result:ident $({ $($result_fields:tt)* })?;
    )*) => {
        /// The params of any method.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Command {
            $($params($params),)*
        }

        /// The result of any method, under the name of its params.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Reply {
            $($params($result),)*
        }

        /// Every method.
        pub const METHODS: &[Method] = &[$($params::METHOD,)*];

        impl Command {
            /// The method that it calls.
            pub fn method(&self) -> &'static Method {
                match self {
                    $(Self::$params(_) => &$params::METHOD,)*
                }
            }

            /// Has `handler` carry it out.
            pub async fn run<H>(self, handler: &H) -> Result<Reply, Failure>
            where
                $(H: Handle<$params>,)*
            {
                // Boxed, or every call would take as much memory as the largest.
                match self {
                    $(Self::$params(it) => Box::pin(handler.handle(it)).await.map(Reply::$params),)*
                }
            }
        }

        $(
            wire_struct! { $(#[$meta])* $params $({ $($params_fields)* })? }
            wire_struct! { $result $({ $($result_fields)* })? }

            impl From<$params> for Command {
                fn from(params: $params) -> Self {
                    Self::$params(params)
                }
            }

            impl Params for $params {
                type Result = $result;

                const METHOD: Method = Method {
                    name: $name,
                    access: Access::$access,
                    read_params: |json| serde_path_to_error::deserialize(json).map(Command::$params),
                    read_result: |json| serde_json::from_str(json).map(Reply::$params),
                    params_schema: $params::json_schema,
                    result_schema: $result::json_schema,
                };

                fn result_in(reply: Reply) -> Option<$result> {
                    if let Reply::$params(result) = reply { Some(result) } else { None }
                }
            }
        )*
    };
}

pub(super) use {methods, wire_struct};
