// Generated from /openapi.json by `npm run types`; do not edit.

export interface paths {
    "/artifacts/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a command's output or a patch that was too long for the log. */
        get: operations["get_artifact"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/global/health": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Say that the server is up. */
        get: operations["health"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/overview": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Stream the caller's tasks, gate runs and recent sessions, of all repositories.
         * @description It begins with all rows, so its events have no ids and a client simply connects again.
         */
        get: operations["stream_overview"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/overview/waiting": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Count the rows of the overview that need a person. */
        get: operations["count_waiting"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/permissions/{id}/respond": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Answer a permission request. Refused with `stale`, `expired` or `already_answered`. */
        post: operations["respond"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/open": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Register a folder. The same folder always has the same id. */
        post: operations["open_project"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/board": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Stream the caller's tasks in a project's repository.
         * @description It begins with all rows, so its events have no ids and a client simply connects again. A row is not sent again just
         *     because its `seconds` have grown.
         */
        get: operations["stream_board"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/runs/{run}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a gate run with its steps and findings. */
        get: operations["get_run"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/runs/{run}/findings/{finding}/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get what the branch had changed when a finding was reported: in its file, or else everywhere. */
        get: operations["get_finding_diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/runs/{run}/logs/{step}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get what a step of a gate run has logged. Further gates log with the step that they follow. */
        get: operations["get_run_log"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/runs/{run}/respond": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Decide on a gate run that waits, or abort one. Refused with `already_answered`. */
        post: operations["respond_to_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the caller's tasks in a project's repository, in the order in which they were added. */
        get: operations["list_tasks"];
        put?: never;
        /**
         * Add tasks: all of them, or none.
         * @description They are on disk when this answers, with their rows in the same order. One whose `id` has been added before is
         *     returned as it now is. Like a session, a task may read inside its checkout, and asks for everything else.
         */
        post: operations["add_tasks"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a task with its answer, and what it waits for. */
        get: operations["get_task"];
        put?: never;
        post?: never;
        /** Remove a task with its checkout, its branch and its session. It is `refused` if work would be lost. */
        delete: operations["remove_task"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/answer": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Answer a task's permission request or question. Refused with `stale` or `already_answered`. */
        post: operations["answer_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End a task's turns and commands, or take it out of the merge queue. Its work stays in its checkout. */
        post: operations["cancel_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a task's changes: its commits once it is done, and until then its checkout as it now is. */
        get: operations["get_task_diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/land": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Put a task that is done into the merge queue, behind the caller's unlanded tasks that it builds on.
         * @description The answer has them all, in that order. Each ends as `landed`, or as `done` with `held_back`.
         */
        post: operations["land_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Steer a running task, or continue one that has ended.
         * @description It keeps its contract, schema and limits unless the message brings its own. The text answers a question that
         *     waits, and a request that waits is denied.
         */
        post: operations["send_to_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/projects/{id}/tasks/{task}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Try a failed task again from where it stopped. */
        post: operations["resume_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List sessions. */
        get: operations["list_sessions"];
        put?: never;
        /** Make a session. It may read inside its folder, and asks for everything else. */
        post: operations["create_session"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a session with its messages and pending permission requests. */
        get: operations["get_session"];
        put?: never;
        post?: never;
        /** Cancel a session and remove its log and artifacts. Its folder is left as it is. A task's session goes with its task. */
        delete: operations["delete_session"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/answer": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Answer a session's permission request or question. Refused with `stale`, `expired` or `already_answered`. */
        post: operations["answer"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/calls/{call}/output": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get what a running command has printed so far, whichever process of this machine runs it.
         * @description It is empty once the call has its result, and for a call on a cluster's worker.
         */
        get: operations["get_call_output"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End the running turn, the queued ones, and every process that the session started. */
        post: operations["cancel"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/compact": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Queue a turn that replaces the history, for the model, by a summary. */
        post: operations["compact"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get what a session's turns have changed, all told, but for those that were undone. */
        get: operations["get_session_diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Stream a session's events.
         * @description A stored event has its `seq` as the SSE id, and the data `{session_id, seq, type, payload, created_at}`. A live
         *     frame has neither id nor `seq`, and is not sent again.
         *
         *     A task's session also has events of the type `task`. The `kind` of their payload is `worker_started`, `slot_taken`,
         *     `parked`, `resumed`, `packed`, `began`, `inherited`, `committed`, `delivered`, `finished`, `landing_requested`, `rebased`,
         *     `check_passed`, `overtaken`, `sent_back`, `landed`, `held_back`, `agent_called`, `agent_returned`, `hook_refused`,
         *     `gate_progressed` or `gate_passed`.
         */
        get: operations["stream_events"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/jobs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the session's background jobs, oldest first. */
        get: operations["list_jobs"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/jobs/{job}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a job with its latest output. */
        get: operations["get_job"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/jobs/{job}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End a job's processes, unless it has ended. That starts no turn: the model hears of it with its next request. */
        post: operations["stop_job"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Queue a message. Once accepted it is answered, even if the server is killed and started again. */
        post: operations["send_message"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/redo": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Take back the latest undo. */
        post: operations["redo"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Continue a turn that was cut off, or whose provider failed. */
        post: operations["resume"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/timeline": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a session's requests, calls and waits, each with its time and cost. */
        get: operations["get_timeline"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/undo": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Take back the latest turn. On a `conflict` nothing is changed. */
        post: operations["undo"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sessions/{id}/updates": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Stream a session's updates.
         * @description It begins with what is in progress. An id is the `seq` of the event that made the update.
         */
        get: operations["stream_session_updates"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sign-in": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Sign a browser in, for 30 days. The answer sets a cookie. */
        post: operations["sign_in"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/sign-out": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End the sign-in that this request carries. */
        post: operations["sign_out"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/stats": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Sum up the caller's requests and ended tasks, for each quarter of an hour. */
        get: operations["get_stats"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/updates": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Stream the updates of all of the caller's sessions.
         * @description It begins with what is in progress in each. An id is a position in the log that all sessions share.
         */
        get: operations["stream_all_updates"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Accepted: {
            /** @description The message's id. */
            id: string;
            session: components["schemas"]["Session"];
        };
        /** @enum {string} */
        Action: "allow" | "ask" | "deny";
        AddTask: {
            /** @description The task whose result it starts from, instead. */
            after?: string | null;
            agent?: string | null;
            attachments?: components["schemas"]["Upload"][] | null;
            /** @description Approve the requests that stay inside its checkout and the sandbox. */
            auto?: boolean | null;
            contract?: components["schemas"]["Contract"] | null;
            /** @description The branch, tag or commit to start from; `HEAD` by default. */
            from?: string | null;
            /** @description Its name, and an idempotency key. By default one is made from the prompt. */
            id?: string | null;
            /** @description Land it as soon as it is done. */
            land?: boolean | null;
            limits?: components["schemas"]["Limits"] | null;
            mode?: components["schemas"]["Mode"] | null;
            model?: string | null;
            prompt: string;
            rules?: components["schemas"]["Rule"][] | null;
            /** @description A JSON Schema that the answer must fit. The answer is then the task's `structured`. */
            schema?: unknown;
            variant?: string | null;
        };
        AddTasks: {
            baseline?: components["schemas"]["Baseline"] | null;
            /**
             * Format: double
             * @description For all of these tasks together.
             */
            max_cost_usd?: number | null;
            /**
             * Format: uint64
             * @description For all of these tasks together.
             */
            max_tokens?: number | null;
            tasks: components["schemas"]["AddTask"][];
        };
        /** @description It names what it answers, so that sending it again cannot approve the next request unseen. */
        AnswerTask: {
            decision: components["schemas"]["Decision"];
            /** @description With `deny`: passed on to the model. */
            reason?: string | null;
            request_id: string;
        } | {
            /** @description For each question, the chosen labels or any text. */
            answers: string[][];
            question_id: string;
        };
        /**
         * @description Who wrote a step: the model, the user with a call of their own, a contract's `check`, or a compaction's `summary`.
         * @enum {string}
         */
        Author: "model" | "user" | "check" | "summary";
        /**
         * @description What no rule decides. `read_only` asks for all but reading; `trusting` allows what the command line does.
         * @enum {string}
         */
        Baseline: "read_only" | "trusting";
        BoardEvent: {
            data: string;
        };
        BoardUpdate: {
            tasks: components["schemas"]["Task"][];
            /** @enum {string} */
            type: "tasks";
        } | {
            task: components["schemas"]["Task"];
            /** @enum {string} */
            type: "task";
        } | {
            id: string;
            /** @enum {string} */
            type: "removed";
        };
        /** @description A quarter of an hour, in one repository, with one model. */
        Bucket: {
            /**
             * Format: int64
             * @description In milliseconds since the Unix epoch.
             */
            at: number;
            /** Format: int64 */
            cancelled: number;
            /** Format: int64 */
            done: number;
            /** Format: int64 */
            failed: number;
            /**
             * Format: double
             * @description Of the requests whose price is known.
             */
            known_cost_usd: number;
            /**
             * Format: int64
             * @description The tasks that last changed then, by how they have ended.
             */
            landed: number;
            /** @description Null for another agent's work. */
            model?: string | null;
            /** @description Null if the folder is gone. */
            project_id?: string | null;
            /** Format: int64 */
            requests: number;
            /** Format: int64 */
            tokens: number;
            /** Format: int64 */
            unpriced_requests: number;
        };
        Call: {
            /** Format: int64 */
            finished_at?: number | null;
            id: string;
            /** @description An object, or the model's own text if that is not JSON. */
            input: unknown;
            result?: components["schemas"]["CallResult"] | null;
            /** Format: int64 */
            started_at?: number | null;
            state: string;
            /** @description Set once it has started a subagent. */
            subagent_session_id?: string | null;
            /** @description What it is about, for people: its path, pattern or command. */
            title?: string | null;
            tool: string;
        };
        CallOutput: {
            /** @description Masked. Of a long one, the latest part. */
            output: string;
        };
        CallResult: {
            diff?: string | null;
            /** Format: int32 */
            exit_code?: number | null;
            files: components["schemas"]["ChangedFile"][];
            /** @description The artifact with more of the output, if `text` was cut. */
            output_artifact?: string | null;
            /** @description The artifact with the whole diff, if `diff` was cut. */
            patch_artifact?: string | null;
            status: components["schemas"]["CallStatus"];
            /** @description What the model was told. */
            text: string;
        };
        /** @enum {string} */
        CallStatus: "completed" | "failed" | "denied" | "cancelled" | "unknown";
        ChangeSize: {
            /** Format: int64 */
            added_lines: number;
            /** Format: int64 */
            files: number;
            /** Format: int64 */
            removed_lines: number;
        };
        ChangedFile: {
            after_hash?: string | null;
            /** @description BLAKE3, in hex. */
            before_hash?: string | null;
            change: string;
            path: string;
        };
        /** @enum {string} */
        Channel: "reasoning" | "text";
        /** @enum {string} */
        CheckState: "pending" | "passed" | "failed";
        Choice: {
            description: string;
            label: string;
        };
        /** @description What must be true before an answer counts. */
        Contract: {
            /** @description In the end, warn instead of failing. */
            advisory?: boolean | null;
            /**
             * Format: int32
             * @description 2 by default.
             */
            max_corrections?: number | null;
            require_change?: boolean | null;
            /** @description A command that must exit with 0. It needs no permission. */
            verify?: string | null;
        };
        CreateSession: {
            limits?: components["schemas"]["Limits"] | null;
            mode?: components["schemas"]["Mode"] | null;
            /** @description `provider/model`; the settings' model by default. */
            model?: string | null;
            project_id: string;
            rules?: components["schemas"]["Rule"][] | null;
        };
        Decide: {
            decision: components["schemas"]["RunDecision"];
            /** @description With `fix`: which of the step's open findings. All by default. */
            findings?: string[] | null;
            /** @description With `fix`: passed on to the fixer. */
            note?: string | null;
            /**
             * Format: uint64
             * @description That of the run as it was seen, so that sending this again cannot decide the next question unseen.
             */
            revision: number;
        };
        /** @enum {string} */
        Decision: "allow_once" | "allow_rule" | "deny";
        Error: {
            /** @description Stable, for programs. */
            code: string;
            /** @description The files that are in the way, with `conflict` and `stale`. */
            files?: string[];
            /** @description For people: the cause and the next step. */
            message: string;
        };
        Failure: {
            /** @description `{dimension, limit, used}`, with the cause `limit`. */
            breach?: Record<string, never> | null;
            cause: string;
            message: string;
            request_id?: string | null;
            retryable: boolean;
            /** Format: int32 */
            status?: number | null;
        };
        Finding: {
            /** @description A decision to fix may name it now. */
            can_fix: boolean;
            description: string;
            file?: string | null;
            id: string;
            /** Format: int64 */
            line?: number | null;
            /** @description Of the command or the check that failed. */
            output?: string | null;
            severity: components["schemas"]["Severity"];
            state: components["schemas"]["FindingState"];
            /** @description The `name` of its step. */
            step: string;
        };
        /** @enum {string} */
        FindingState: "open" | "fixed" | "dismissed";
        Health: {
            healthy: boolean;
            version: string;
        };
        Job: {
            call_id: string;
            /** @description On one line, and shortened. */
            command: string;
            /** Format: int32 */
            exit_code?: number | null;
            /**
             * Format: int32
             * @description Counts the session's jobs, from one.
             */
            id: number;
            message_id: string;
            /**
             * Format: int64
             * @description In milliseconds since the Unix epoch.
             */
            started_at: number;
            state: components["schemas"]["JobState"];
        };
        JobDetails: {
            job: components["schemas"]["Job"];
            /** @description Its latest output, as the model would be shown it. */
            output: string;
        };
        JobList: {
            jobs: components["schemas"]["Job"][];
        };
        /** @enum {string} */
        JobState: "running" | "ended" | "stopped" | "unknown";
        /** @description Limits on each turn, with its subagents. */
        Limits: {
            /**
             * Format: uint64
             * @description For each model request.
             */
            max_context_bytes?: number | null;
            /** Format: double */
            max_cost_usd?: number | null;
            /**
             * Format: double
             * @description For each model request.
             */
            max_model_seconds?: number | null;
            /** Format: double */
            max_seconds?: number | null;
            /**
             * Format: uint32
             * @description Model calls.
             */
            max_steps?: number | null;
            /** Format: uint64 */
            max_tokens?: number | null;
            /** Format: uint32 */
            max_tool_calls?: number | null;
        };
        Log: {
            /** @description It is longer than 512 KiB, and this is its end. */
            is_cut: boolean;
            text: string;
        };
        Message: {
            /** Format: int64 */
            created_at: number;
            failure?: components["schemas"]["Failure"] | null;
            id: string;
            mode: components["schemas"]["Mode"];
            /** @enum {string} */
            role: "user";
            state: components["schemas"]["TurnState"];
            /** @description The answer, if the message had a schema. */
            structured?: unknown;
            text: string;
            /** @description What an advisory contract still lacked. */
            warning?: string | null;
        } | {
            author: components["schemas"]["Author"];
            calls: components["schemas"]["Call"][];
            /** Format: double */
            cost_usd?: number | null;
            /** Format: int64 */
            created_at: number;
            id: string;
            model: string;
            model_version?: string | null;
            reasoning: string;
            reply_to: string;
            request_id?: string | null;
            /** @enum {string} */
            role: "assistant";
            text: string;
            usage?: components["schemas"]["Usage"] | null;
        };
        /**
         * @description `plan` denies every edit and command.
         * @enum {string}
         */
        Mode: "plan" | "build";
        Need: {
            permission: string;
            /** @description The patterns that `allow_rule` allows for the rest of the session. */
            remember: string[];
            /** @description The paths or commands. */
            subjects: string[];
        };
        /** @enum {string} */
        NoticeKind: "warning" | "fallback" | "compacted" | "answer_rejected" | "job_ended";
        OpenProject: {
            /** @description A folder on the server's machine. */
            path: string;
        };
        OverviewEvent: {
            data: string;
        };
        OverviewRow: {
            check?: components["schemas"]["CheckState"] | null;
            /**
             * Format: double
             * @description Null if some of it is unknown.
             */
            cost_usd?: number | null;
            /**
             * Format: int64
             * @description In milliseconds since the Unix epoch.
             */
            created_at: number;
            /** @description For the routes of its kind. */
            id: string;
            /** @description Unique among all rows. */
            key: string;
            kind: components["schemas"]["RowKind"];
            needs_person: boolean;
            /** @description What it does, waits for or has failed at, on one line. */
            note: string;
            project_id: string;
            /**
             * Format: int64
             * @description Only a task has these three.
             */
            seconds?: number | null;
            size?: components["schemas"]["ChangeSize"] | null;
            state: components["schemas"]["RowState"];
            title: string;
            /** Format: int64 */
            updated_at: number;
        };
        OverviewUpdate: {
            /** @description Why some work is missing, at present. */
            problems: string[];
            /** @description The keys of rows that are gone. */
            removed: string[];
            /** @description All of them. */
            repositories: components["schemas"]["Repository"][];
            /** @description Each replaces the row that has its `key`. The first update has all rows. */
            rows: components["schemas"]["OverviewRow"][];
        };
        PendingQuestion: {
            id: string;
            questions: components["schemas"]["Question"][];
        };
        PermissionRequest: {
            call_id: string;
            diff?: string | null;
            /** Format: int64 */
            expires_at: number;
            /** @description An approval is stale once one of these differs from its `before_hash`. */
            files: components["schemas"]["ChangedFile"][];
            id: string;
            input: unknown;
            input_hash: string;
            needs: components["schemas"]["Need"][];
            tool: string;
        };
        Project: {
            id: string;
            path: string;
        };
        Question: {
            header: string;
            /** @description Several options may be chosen. */
            multiple: boolean;
            options: components["schemas"]["Choice"][];
            question: string;
        };
        /** @description The main work tree of a repository, or a folder that is in none. */
        Repository: {
            /** @description As a project. */
            id: string;
            /** @description Only such a one can have tasks. */
            is_git: boolean;
            path: string;
        };
        Respond: {
            decision: components["schemas"]["Decision"];
            /** @description With `deny`: passed on to the model. */
            reason?: string | null;
        };
        Rewound: {
            /** @description Files that git ignores, and that were left because they have been changed again since. */
            changed_since: string[];
            files: components["schemas"]["ChangedFile"][];
            /** @description Files that the turn created, but that were too large to keep for a redo, and so were left. */
            left: string[];
            /** @description The turn that was taken back or restored. */
            message_id: string;
            /** @description What was left and why, as sentences for a person. */
            omissions: string[];
            /** @description Some of the turn's changes were left, as the next four fields say. */
            partial: boolean;
            session: components["schemas"]["Session"];
            /** @description Build and dependency folders that the turn wrote to, and repositories that it made. Undo never touches those. */
            skipped: string[];
            /** @description Files that were left because somebody else may have made their changes. */
            unattributed: string[];
            /**
             * Format: int64
             * @description How many more files it changed, git's own among them.
             */
            unlisted: number;
            /** @description The turn ran commands whose changes could not be tracked, and those were left as they are. */
            untracked: boolean;
        };
        /** @enum {string} */
        RowKind: "task" | "run" | "session";
        /**
         * @description A task's states, and `passed` for a gate run and `idle` for a session.
         * @enum {string}
         */
        RowState: "queued" | "running" | "paused" | "waiting" | "done" | "failed" | "cancelled" | "landed" | "passed" | "idle";
        Rule: {
            action: components["schemas"]["Action"];
            /** @description `*` by default. */
            pattern?: string | null;
            scope?: components["schemas"]["Scope"] | null;
            /** @description A tool, a kind of tool, a permission, or `*`. */
            tool: string;
        };
        Run: {
            branch: string;
            /**
             * Format: double
             * @description Null if some of it is unknown.
             */
            cost_usd?: number | null;
            /** Format: int64 */
            created_at: number;
            findings: components["schemas"]["Finding"][];
            /** @description The subjects of the commits that the gate has added. */
            fixes: string[];
            /** @description The pushed commit, rebased and fixed. */
            head: string;
            /** Format: int64 */
            id: number;
            /** @description What the change is meant to do, in its author's words. */
            intent?: string | null;
            /** @description How it ended, or what it waits for. */
            message?: string | null;
            pull_request?: string | null;
            pushed: string;
            /**
             * Format: int64
             * @description Rises as the run goes on. A decision names it.
             */
            revision: number;
            state: components["schemas"]["RowState"];
            /** @description With the further gates, in the order in which they run. */
            steps: components["schemas"]["RunStep"][];
        };
        /** @enum {string} */
        RunDecision: "approve" | "fix" | "skip" | "retry" | "abort";
        RunStep: {
            /** @description The step whose log it writes to. For a further gate, that is the step before it. */
            log: string;
            name: string;
            note?: string | null;
            /** @description Those of the built-in agent. */
            session_ids: string[];
            state: components["schemas"]["StepState"];
        };
        /**
         * @description A narrower scope outranks a wider one.
         * @enum {string}
         */
        Scope: "global" | "project" | "session";
        SendMessage: {
            /** @description The default agent by default. */
            agent?: string | null;
            contract?: components["schemas"]["Contract"] | null;
            /** @description An idempotency key: the same id is accepted once, however often it is sent. */
            id?: string | null;
            limits?: components["schemas"]["Limits"] | null;
            mode?: components["schemas"]["Mode"] | null;
            /** @description Stays in force for later messages. */
            model?: string | null;
            /** @description A JSON Schema that the answer must fit. The answer is then the message's `structured`. */
            schema?: unknown;
            /**
             * @description Reach the running turn's next request, instead of queueing. Its calls that have not started are not run.
             *     A message to `/tasks` always does.
             */
            steer?: boolean | null;
            text: string;
            /** @description The reasoning effort, such as `high`, or another of the model's variants. */
            variant?: string | null;
        };
        ServerSentEvent: {
            data: string;
            /** @description The `seq` of a stored event. */
            id?: string;
        };
        /** @description Times are milliseconds since the Unix epoch. */
        Session: {
            /**
             * Format: double
             * @description Null if some of it is unknown.
             */
            cost_usd?: number | null;
            /** Format: int64 */
            created_at: number;
            directory: string;
            id: string;
            /** Format: int64 */
            last_event_seq: number;
            mode: components["schemas"]["Mode"];
            model?: string | null;
            /** @description Set on the session of a subagent. */
            parent_id?: string | null;
            project_id: string;
            status: components["schemas"]["Status"];
            /** @description Set on the session of a task. */
            task_id?: string | null;
            title: string;
            /** Format: int64 */
            updated_at: number;
            usage: components["schemas"]["Usage"];
        };
        SessionPage: {
            /** @description The cursor of the next page, if there is one. */
            next?: string | null;
            /** @description The most recently active first. */
            sessions: components["schemas"]["Session"][];
        };
        /** @enum {string} */
        Severity: "error" | "warning" | "info";
        SignIn: {
            /** @description What follows `#link=` in the address that `sprag web` prints. */
            link: string;
        } | {
            /** @description The server's password, or one of its tokens. */
            credential: string;
        };
        SignedIn: {
            /** @description Send it as the header `Sprag-Key`. The cookie counts only together with it. */
            key: string;
        };
        /** @description A session as of `session.last_event_seq`. */
        Snapshot: {
            /** @description Without the turns that have been undone. */
            messages: components["schemas"]["Message"][];
            /** @description Those of its subagents too. */
            pending_permissions: components["schemas"]["PermissionRequest"][];
            pending_question?: components["schemas"]["PendingQuestion"] | null;
            session: components["schemas"]["Session"];
            waiting?: components["schemas"]["Waiting"] | null;
        };
        /** @description Times are milliseconds since the Unix epoch. What is still going on ends now. */
        Span: {
            /**
             * Format: double
             * @description Null if it is unknown.
             */
            cost_usd?: number | null;
            /** Format: int64 */
            ended_at: number;
            kind: components["schemas"]["SpanKind"];
            label: string;
            /** Format: int64 */
            started_at: number;
            /** Format: int64 */
            tokens: number;
        };
        /**
         * @description `model` includes the waits for its provider. `waiting` is for a person, a slot, a hook or a restart.
         * @enum {string}
         */
        SpanKind: "model" | "tool" | "subagent" | "check" | "waiting";
        Stats: {
            buckets: components["schemas"]["Bucket"][];
            repositories: components["schemas"]["Repository"][];
        };
        /** @enum {string} */
        Status: "idle" | "running" | "waiting_permission" | "failed";
        /**
         * @description `approved` means that a person has let it pass with its findings.
         * @enum {string}
         */
        StepState: "pending" | "running" | "fixing" | "waiting" | "passed" | "approved" | "skipped" | "failed";
        /** @description One row of a board. Times are milliseconds since the Unix epoch. */
        Task: {
            /** @description What it does or waits for, on one line. Empty once it has ended. */
            activity: string;
            /** Format: int64 */
            added_at: number;
            after?: string | null;
            branch: string;
            check?: components["schemas"]["CheckState"] | null;
            /** @description The last commit of its result, if that has any. */
            commit?: string | null;
            /**
             * Format: double
             * @description Null if some of it is unknown.
             */
            cost_usd?: number | null;
            /** @description Why it has failed, or why this server cannot start it. */
            error?: string | null;
            /**
             * Format: int64
             * @description The gate's run that it is in, or that has landed it.
             */
            gate_run?: number | null;
            /** @description Why its last landing did not happen. It is still done. */
            held_back?: string | null;
            id: string;
            /** @description It is in the merge queue. */
            is_landing: boolean;
            /** @description It lands as soon as it is done. */
            lands: boolean;
            lands_on?: string | null;
            /** @description The folder had uncommitted changes, which the task does not have. */
            left_out_changes: boolean;
            /** @description It waits, has failed, or is held back. */
            needs_person: boolean;
            /** @description The address of the one that the gate has opened. */
            pull_request?: string | null;
            /**
             * Format: double
             * @description For how long it has been worked on. Time in line or waiting for a person does not count.
             */
            seconds: number;
            /** @description For the routes of sessions, which have its conversation. */
            session_id: string;
            size?: components["schemas"]["ChangeSize"] | null;
            state: components["schemas"]["TaskState"];
            /** @description The first line of its prompt. */
            title: string;
            /** Format: int64 */
            tokens: number;
            /** Format: int64 */
            updated_at: number;
            /** @description What its commits lack. */
            warning?: string | null;
        };
        TaskDetails: {
            /** @description The model's last answer to a person. */
            answer: string;
            /** @description It has failed, or is held, for a reason that trying again can get past. */
            can_resume: boolean;
            /** @description The end of what that printed, if it failed. */
            check_output?: string | null;
            /** @description The top of its checkout on the server's machine, while it has one. */
            path?: string | null;
            /** @description Those of its subagents too. */
            pending_permissions: components["schemas"]["PermissionRequest"][];
            pending_question?: components["schemas"]["PendingQuestion"] | null;
            prompt: string;
            /** @description The answer that fits its schema. */
            structured?: unknown;
            task: components["schemas"]["Task"];
            /** @description The command of its check. */
            verify?: string | null;
        };
        TaskDiff: {
            /** @description As `git diff` prints it, with secrets masked. */
            diff: string;
            /** @description It is too long, and this is its start. A task's may have 32 MiB. */
            is_cut: boolean;
        };
        TaskList: {
            tasks: components["schemas"]["Task"][];
        };
        /**
         * @description A `paused` task waits for its provider, and a `waiting` one for a person.
         * @enum {string}
         */
        TaskState: "queued" | "running" | "paused" | "waiting" | "done" | "failed" | "cancelled" | "landed";
        Timeline: {
            /** @description In the order begun, with those of turns that were undone. The calls of one step may overlap. */
            spans: components["schemas"]["Span"][];
        };
        /** @enum {string} */
        TurnState: "queued" | "running" | "held" | "answered" | "cancelled" | "superseded" | "steered" | "declined" | "failed";
        Undo: {
            /** @description Undo only if this message's turn is the latest in effect, so that sending this again takes back no other. */
            message_id?: string | null;
            /** @description Also take back files that changed while a command ran, where it is not known who changed them. */
            unattributed?: boolean;
        };
        Update: ({
            /** @description Sprag has written it, as when a landing sends a task back or a job's end wakes the session. */
            is_automatic: boolean;
            text: string;
            /** @enum {string} */
            type: "message_accepted";
        } | {
            resumed: boolean;
            /** @enum {string} */
            type: "turn_started";
        } | {
            author: components["schemas"]["Author"];
            step_id: string;
            /** @enum {string} */
            type: "step_started";
        } | {
            channel: components["schemas"]["Channel"];
            step_id: string;
            text: string;
            /** @enum {string} */
            type: "text";
        } | {
            step_id: string;
            /** @enum {string} */
            type: "text_withdrawn";
        } | {
            argument_chars: number;
            index: number;
            tool: string;
            /** @enum {string} */
            type: "call_progress";
        } | {
            has_calls: boolean;
            model: string;
            step_id: string;
            /** @enum {string} */
            type: "reply_finished";
            usage: components["schemas"]["Usage"];
        } | {
            author: components["schemas"]["Author"];
            call: components["schemas"]["Call"];
            /** @enum {string} */
            type: "call";
        } | {
            call_id: string;
            text: string;
            /** @enum {string} */
            type: "call_output";
        } | {
            request: components["schemas"]["PermissionRequest"];
            /** @enum {string} */
            type: "request_opened";
        } | {
            request_id: string;
            /** @enum {string} */
            type: "request_closed";
        } | {
            kind: components["schemas"]["NoticeKind"];
            text: string;
            /** @enum {string} */
            type: "notice";
        } | {
            failure: components["schemas"]["Failure"];
            /** @enum {string} */
            type: "waiting";
            /** Format: int64 */
            until: number;
        } | {
            reason?: string | null;
            /** @enum {string} */
            type: "turn_held";
        } | {
            failure?: components["schemas"]["Failure"] | null;
            state: components["schemas"]["TurnState"];
            /** @enum {string} */
            type: "turn_finished";
        } | {
            /** @enum {string} */
            type: "rewound";
            undone_from?: string | null;
        }) & {
            /** @description The message whose turn it is about. Null for `rewound`. */
            message_id?: string | null;
            session_id: string;
        };
        UpdateEvent: {
            data: string;
            /** @description Where to resume. Updates that are live, or that are followed by more from the same event, have none. */
            id?: string;
        };
        /** @description Text, an image or a PDF. It cannot name a file of the server's, which would be read without permission. */
        Upload: {
            base64: string;
            name: string;
        };
        /** @description Token counts that do not overlap. */
        Usage: {
            /** Format: int64 */
            cache_read: number;
            /** Format: int64 */
            cache_write: number;
            /** Format: int64 */
            input: number;
            /** Format: int64 */
            output: number;
            /** Format: int64 */
            reasoning: number;
        };
        Waiting: {
            /** @description Of the last attempt. */
            failure: components["schemas"]["Failure"];
            /**
             * Format: int64
             * @description When the next attempt is due. Once that has passed, it is on its way or in line behind other sessions'.
             */
            until: number;
        };
        WaitingCount: {
            count: number;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    get_artifact: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    health: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stream_overview: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["OverviewEvent"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    count_waiting: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["WaitingCount"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    respond: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Respond"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    open_project: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["OpenProject"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Project"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stream_board: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["BoardEvent"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                run: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_finding_diff: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                run: string;
                finding: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskDiff"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_run_log: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                run: string;
                step: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Log"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    respond_to_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                run: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Decide"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    list_tasks: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskList"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    add_tasks: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AddTasks"];
            };
        };
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskList"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskDetails"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    remove_task: {
        parameters: {
            query?: {
                /** @description Remove it even if it is running, or has work that is not landed. */
                force?: boolean;
            };
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    answer_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AnswerTask"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    cancel_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_task_diff: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskDiff"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    land_task: {
        parameters: {
            query?: {
                /** @description Deliver it through the gate to origin, instead of moving a branch. A token may not. */
                gate?: boolean;
            };
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskList"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    send_to_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SendMessage"];
            };
        };
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    resume_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                task: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    list_sessions: {
        parameters: {
            query?: {
                project_id?: string;
                /** @description The `next` of the previous page. */
                cursor?: string;
                /** @description 50 by default. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionPage"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    create_session: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CreateSession"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_session: {
        parameters: {
            query?: {
                /** @description With `false`, `messages` is empty. That is for a client that has them from the updates. */
                messages?: boolean;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Snapshot"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    delete_session: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    answer: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AnswerTask"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_call_output: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                call: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CallOutput"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    cancel: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    compact: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Accepted"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_session_diff: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskDiff"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stream_events: {
        parameters: {
            query?: {
                /** @description The last `seq` that the client has; 0 by default. */
                after?: number;
            };
            header?: {
                /** @description Outranks `after` */
                "Last-Event-ID"?: string;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["ServerSentEvent"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    list_jobs: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["JobList"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_job: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                job: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["JobDetails"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stop_job: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                job: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["JobDetails"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    send_message: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SendMessage"];
            };
        };
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Accepted"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    redo: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Rewound"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    resume: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_timeline: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Timeline"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    undo: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Undo"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Rewound"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stream_session_updates: {
        parameters: {
            query?: {
                /** @description The last id that the client has had from this route, or 0 for all history. Without it, the stream starts now. */
                after?: number;
            };
            header?: {
                /** @description Outranks `after` */
                "Last-Event-ID"?: string;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["UpdateEvent"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    sign_in: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SignIn"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SignedIn"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    sign_out: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    get_stats: {
        parameters: {
            query?: {
                /** @description The last N times 24 hours; 30 by default. */
                days?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Stats"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
    stream_all_updates: {
        parameters: {
            query?: {
                /** @description The last id that the client has had from this route, or 0 for all history. Without it, the stream starts now. */
                after?: number;
            };
            header?: {
                /** @description Outranks `after` */
                "Last-Event-ID"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["UpdateEvent"];
                };
            };
            /** @description Refused */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Error"];
                };
            };
        };
    };
}
