// Short names for the generated types.

import type { components } from "./schema";

type Schemas = components["schemas"];

export type Answer = Schemas["AnswerTask"];
export type Author = Schemas["Author"];
export type Bucket = Schemas["Bucket"];
export type Call = Schemas["Call"];
export type Diff = Schemas["TaskDiff"];
export type Finding = Schemas["Finding"];
export type OverviewRow = Schemas["OverviewRow"];
export type OverviewUpdate = Schemas["OverviewUpdate"];
export type PendingQuestion = Schemas["PendingQuestion"];
export type PermissionRequest = Schemas["PermissionRequest"];
export type Repository = Schemas["Repository"];
export type Rewound = Schemas["Rewound"];
export type RowState = Schemas["RowState"];
export type Run = Schemas["Run"];
export type RunDecision = Schemas["RunDecision"];
export type Size = Schemas["ChangeSize"];
export type Span = Schemas["Span"];
export type StepState = Schemas["StepState"];
export type TaskDetails = Schemas["TaskDetails"];
export type TurnState = Schemas["TurnState"];
export type Update = Schemas["Update"];
