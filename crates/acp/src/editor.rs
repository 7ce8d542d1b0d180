//! A session, together with the editor that has it open.

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, SessionId, SessionNotification, SessionUpdate,
    UnstructuredCommandInput,
};
use sprag_engine::{Engine, Error, SessionHandle};

#[derive(Clone)]
pub(crate) struct EditorSession {
    pub(crate) engine: Engine,
    pub(crate) session: SessionHandle,
    pub(crate) connection: ConnectionTo<Client>,
}

impl EditorSession {
    pub(crate) fn session_id(&self) -> SessionId {
        self.session.id().to_string().into()
    }

    /// A failure is ignored here: `serve` notices that the editor has disconnected, and cancels the turns.
    pub(crate) fn notify(&self, update: SessionUpdate) {
        let _ = self.connection.send_notification(SessionNotification::new(self.session_id(), update));
    }

    /// The slash commands of the current settings.
    pub(crate) fn commands(&self) -> Result<Vec<AvailableCommand>, Error> {
        let library = self.engine.library(self.session.directory())?;
        let compact = AvailableCommand::new("compact", "Replace the history, for the model, by a summary");
        let compact = library.command("compact").is_none().then_some(compact);
        let commands = library.commands.into_iter().map(|command| {
            let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new("arguments"));
            let input = command.template.contains('$').then_some(input);
            AvailableCommand::new(command.name, command.description.unwrap_or_default()).input(input)
        });
        Ok(commands.chain(compact).collect())
    }

    pub(crate) fn send_commands(&self) {
        if let Ok(commands) = self.commands() {
            self.notify(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
        }
    }
}
