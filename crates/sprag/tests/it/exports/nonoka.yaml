model: local/other
system_prompt: 'Answer in
  few words.'
api_key: ''
base_url: ''
permissions: {}
skills:
- skill-creator
- mcp-creator
- config-editor
- subagent-creator
cli:
  theme: dark
  auto_approve: false
  editor: ${EDITOR:-nano}
  max_history: 1000
  multi_line_trigger: '"""'
hitl:
  policy: interactive
  dangerous_tools:
  - write_file
  - edit_file
  - delete_file
  - execute_command
safety:
  enabled: true
  allowed_roots: []
  sandbox: auto
  required: true
  allow_read: []
  allow_write: []
  deny_read: []
  deny_write:
  - .env
  - .git/hooks
  network_profile: strict
  allowed_domains: []
  command_timeout_seconds: 120
  max_output_bytes: 1000000
  docker_image: alpine:3.20
cache:
  enabled: true
  path: /home/user/.cache/nonoka/llm-cache.sqlite3
  ttl_seconds: 604800
  semantic_enabled: false
  embedding_api_key_env: DASHSCOPE_API_KEY
  semantic_threshold: 0.92
budget:
  fail_on_unknown_cost: true
context:
  enabled: true
  max_turns: 8
tool_output:
  enabled: true
  rules: {}
  default_rule:
    max_tokens: 4000
    max_lines: 200
    strategy: tail_only
task_state:
  enabled: true
  tasks_dir: .nonoka/tasks
git:
  enabled: true
  auto_checkpoint: true
  rollback_on_error: true
  commit_message: auto
  attribution: true
repo_map:
  enabled: true
  max_tokens: 2048
  languages: []
  index_path: .nonoka/repo_map.jsonl
  include: []
  lsp_languages:
    .py: python
    .js: javascript
  exclude:
  - .git
agents:
  executor:
    model: ''
    system_prompt: ''
plugins:
  enabled: true
  manifests: []
