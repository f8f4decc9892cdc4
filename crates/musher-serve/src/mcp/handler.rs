//! The protocol's methods, for one client.

use std::{borrow::Cow, panic::AssertUnwindSafe};

use futures_util::FutureExt;
use musher_protocol::lock;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CancelTaskParams, CancelledNotificationParam,
        GetTaskParams, GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams,
        ProtocolVersion, ServerCapabilities, ServerConfig, UpdateTaskParams,
    },
    service::{NotificationContext, RequestContext},
};

use super::{call::Call, server::Client, tasks, tools};

impl ServerHandler for Client {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("musher", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.md").trim_end())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2026_07_28).into()
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::find(&request.name)?;
        let call = Call::new(self, context)
            .retried_with(request.request_state, request.input_responses)?;
        // The library would leave a request that panics without any reply.
        let work = AssertUnwindSafe(tool.call(request.arguments.unwrap_or_default(), &call));
        let bug = |_panic| ErrorData::internal_error("the request hit a bug in Musher", None);
        work.catch_unwind().await.map_err(bug)
    }

    async fn on_cancelled(
        &self,
        cancelled: CancelledNotificationParam,
        _context: NotificationContext<RoleServer>,
    ) {
        if let Some(token) =
            cancelled.request_id.and_then(|id| lock(&self.cancellations).remove(&id))
        {
            token.cancel();
        }
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        Ok(GetTaskResult::new(tasks::get(&Call::new(self, context), &request.task_id).await?))
    }

    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let call = Call::new(self, context);
        Ok(tasks::update(&call, &request.task_id, &request.input_responses).await?)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(tasks::cancel(&Call::new(self, context), &request.task_id).await?)
    }
}
