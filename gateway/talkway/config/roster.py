"""Turns the file's agents and a tenant's into those of the rules, and finds their faults."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from pydantic import ValidationError

from talkway.base.errors import first_fault
from talkway.config.agents import AgentConfig, TenantAgent
from talkway.config.context import ContextDefaults
from talkway.config.model import ModelConfig
from talkway.context.spec import window_of
from talkway.conversation import handovers
from talkway.conversation.rules import DEFAULT_AGENT, HUMAN, Agent, Rules, ToolPolicy
from talkway_protocol.settings import ContextStrategy


@dataclass(frozen=True, slots=True, kw_only=True)
class Roster:
    configs: Mapping[str, AgentConfig]
    """The file's, with `[agent]` as `default`."""
    models: Mapping[str | None, ModelConfig]
    """`[model]` is under None."""
    has_summarizer: bool
    context: ContextDefaults
    max_steps: int

    def agents(self) -> dict[str, Agent]:
        return {name: self._agent(name, config) for name, config in self.configs.items()}

    def unlisted(self) -> Agent:
        instructions = self.configs[DEFAULT_AGENT].instructions
        return self._agent(DEFAULT_AGENT, AgentConfig(instructions=instructions, external=True))

    def amended(self, rules: Rules, stored: Mapping[str, bytes]) -> Rules:
        """A stored agent that no longer fits fails its own runs, and no others."""
        agents = dict(rules.agents)
        for name, text in sorted(stored.items()):
            fault: str | None
            try:
                config = self.changed(name, TenantAgent.model_validate_json(text))
            except ValidationError as error:
                config, fault = AgentConfig(tools=()), first_fault(error)
            else:
                fault = next(self._model_faults(name, config), None)
            agent = self._agent(name, config)
            agents[name] = replace(agent, fault=fault, external=False) if fault else agent
        return replace(rules, agents=agents)

    def changed(self, name: str, changes: AgentConfig) -> AgentConfig:
        return changes.over(self.configs.get(name, AgentConfig()))

    def faults(self, name: str, config: AgentConfig, agents: Collection[str]) -> Iterator[str]:
        """Each begins with its key. The tools are known only later: see `tool_faults`."""
        yield from self._model_faults(name, config)
        for target in config.hands_to:
            if target == name:
                yield f"hands_to: {name} can't hand over to itself"
            elif target != HUMAN and target not in agents:
                yield f"hands_to: there is no agent {target}"
        if config.auto_title and not self.has_summarizer:
            yield "auto_title: it needs a [model] or a [summarizer]"
        if config.context.strategy is ContextStrategy.COMPACTION and not self.has_summarizer:
            yield "context: compaction needs a [model] or a [summarizer]"

    def _model_faults(self, name: str, config: AgentConfig) -> Iterator[str]:
        if config.model in self.models:
            return
        if config.model is not None:
            known = ", ".join(sorted(filter(None, self.models))) or "none"
            yield f"model: there is no model {config.model} in [models], which has {known}"
        elif name != DEFAULT_AGENT and not config.external:
            yield "model: there is no [model], so name one of [models], or set external = true"

    def _agent(self, name: str, config: AgentConfig) -> Agent:
        model = self.models.get(config.model)
        external = config.external or model is None
        every_tool = ("*",) if name == DEFAULT_AGENT else ()
        return Agent(
            description=config.description,
            instructions=config.instructions,
            model=config.model,
            model_name=model.name if model and (config.model or not external) else None,
            external=external,
            tools=every_tool if config.tools is None else config.tools,
            brings_tools=external and config.tools is None,
            approvals={
                tool: gate.policy() if gate else None for tool, gate in config.approvals.items()
            },
            hands_to=tuple(dict.fromkeys(config.hands_to)),
            auto_title=config.auto_title,
            max_steps=config.max_steps or self.max_steps,
            defaults=config.context.over(self.context).defaults(),
            request_tokens=window_of(model.context_window if model else None) // 2,
        )


def tool_faults(config: AgentConfig, rules: Rules) -> Iterator[str]:
    for tool in config.tools or ():
        matches = any(Agent(tools=(tool,)).has_tool(name) for name in rules.tools)
        if not (matches or rules.declares(tool)):
            yield f"tools: there is no tool {tool}"
    for tool, gate in config.approvals.items():
        if not rules.declares(tool):
            yield f"approvals: there is no tool {tool}"
        elif gate and (
            fault := editable_fault(replace(rules.policy_of(tool), approval=gate.policy()))
        ):
            yield f"approvals.{tool}.{fault}"
    if config.hands_to and handovers.TOOL in rules.tools:
        yield f"hands_to: it brings the tool {handovers.TOOL}, so rename yours"


def editable_fault(policy: ToolPolicy) -> str | None:
    editable = policy.approval.editable if policy.approval else ()
    if editable and policy.client:
        return "editable: a page has its tool's arguments before anyone could correct them"
    known = (policy.parameters or {}).get("properties")
    unknown = [name for name in editable if isinstance(known, dict) and name not in known]
    return f"editable: the tool has no argument {unknown[0]}" if unknown else None
