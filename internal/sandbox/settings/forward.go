package settings

import (
	"fmt"
	"slices"
	"strings"
)

// forward fills Forwarded. Only docker_forward_env can pass on a protected variable or an empty value.
func (s *Settings) forward(lookupEnv func(string) (string, bool), secrets map[string]string) {
	implicit := slices.Clone(s.Passthrough)
	if s.ForwardSkillEnv {
		for _, variable := range s.skillVariables() {
			// This container's PATH or HOME would break every command in the sandbox.
			if variable.name != "PATH" && variable.name != "HOME" {
				implicit = append(implicit, variable.name)
			}
		}
	}
	for _, name := range implicit {
		value, _ := lookupEnv(name)
		if value == "" {
			value = secrets[name]
		}
		if value != "" && !isProtected(name) && !s.IsHidden(name) {
			s.Forwarded[name] = value
		}
	}
	for _, name := range s.Passthrough {
		if isProtected(name) && !slices.Contains(s.ForwardEnv, name) && !s.IsHidden(name) {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s: terminal.env_passthrough does not pass on %s, which belongs to the agent or the supervisor; "+
				"to give it to commands, list it in terminal.docker_forward_env", s.Source("env_passthrough"), name))
		}
	}
	for _, name := range s.ForwardEnv {
		if value, ok := lookUp(name, lookupEnv, secrets); ok {
			s.Forwarded[name] = value
		}
	}
}

const (
	// Every variable that starts with one of these, and an underscore, is protected.
	ownPrefixes  = "API_SERVER HERMES SANDBOX_API SUPERVISOR"
	chatPrefixes = `BLUEBUBBLES DINGTALK DISCORD EMAIL FEISHU GATEWAY GOOGLE_CHAT HASS IRC LINE MATRIX MATTERMOST MSGRAPH NTFY PHOTON
		QQ QQBOT SIGNAL SIMPLEX SLACK TEAMS TELEGRAM TWILIO WEBHOOK WECOM WEIXIN WHATSAPP YUANBAO`
	toolPrefixes = "BROWSERBASE CAMOFOX FIRECRAWL GITHUB_APP HONCHO MODAL_TOKEN SEARXNG TOOL_GATEWAY"

	// Of a vendor's variables only the keys and addresses are, so that HF_HOME or OLLAMA_HOST can be passed on.
	vendorSuffixes = "_API_KEY _TOKEN _BASE_URL _API_BASE _API_BASE_URL"
	vendors        = `ALIBABA_CODING_PLAN ANTHROPIC ARCEE ARCEEAI AZURE_FOUNDRY AZURE_OPENAI BEDROCK BRAVE_SEARCH BROWSER_USE CLAUDE_CODE_OAUTH COHERE
		COPILOT COPILOT_ACP COPILOT_GITHUB DASHSCOPE DAYTONA DEEPSEEK ELEVENLABS EXA FIREWORKS GEMINI GH GITHUB GLM GMI GOOGLE GROQ HELICONE HF
		KILOCODE KIMI KIMI_CN KIMI_CODING KREA LM MINIMAX MINIMAX_CN MISTRAL NOUS NOVITA NVIDIA OLLAMA OPENAI OPENCODE_GO OPENCODE_ZEN OPENROUTER
		PARALLEL PERPLEXITY QWEN STEPFUN TAVILY TOGETHER TOKENHUB XAI XIAOMI Z_AI ZAI`

	otherProtected = "AGENT_BROWSER_ENGINE AWS_BEARER_TOKEN_BEDROCK FAL_KEY LLM_MODEL OPENAI_ORG_ID OPENAI_ORGANIZATION SUDO_PASSWORD VOICE_TOOLS_OPENAI_KEY"
)

// isProtected knows the variables with which the agent reaches its model, its chat platforms and
// its built-in tools, and our own. A skill is someone else's text, and must not get these by asking.
func isProtected(name string) bool {
	for prefix := range strings.FieldsSeq(ownPrefixes + " " + chatPrefixes + " " + toolPrefixes) {
		if rest, ok := strings.CutPrefix(name, prefix); ok && strings.HasPrefix(rest, "_") {
			return true
		}
	}
	for suffix := range strings.FieldsSeq(vendorSuffixes) {
		if vendor, ok := strings.CutSuffix(name, suffix); ok && slices.Contains(strings.Fields(vendors), vendor) {
			return true
		}
	}
	return slices.Contains(strings.Fields(otherProtected), name)
}
