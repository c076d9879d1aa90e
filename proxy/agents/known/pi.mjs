// An extension that pi loads for one run, so that nothing is written to its folder. pi.py defines RUN.
import { createHmac } from "node:crypto";
import { SettingsManager } from "@earendil-works/pi-coding-agent";

const RECORDED_APIS = [
  "anthropic-messages",
  "google-generative-ai",
  "openai-codex-responses",
  "openai-completions",
  "openai-responses",
];

export default function (pi) {
  if (RUN.compaction) useMargins(RUN.compaction);
  if (RUN.provider) pi.registerProvider("shimtap", RUN.provider);
  const wire = RUN.provider ? keepOurModel : tapTheirModel;
  for (const event of ["session_start", "model_select", "before_agent_start"]) {
    pi.on(event, (_, context) => context.model && wire(pi, context));
  }
}

// These are defaults: margins in the user's own settings stand.
function useMargins(margins) {
  const theirs = SettingsManager.prototype.getCompactionSettings;
  SettingsManager.prototype.getCompactionSettings = function (model) {
    return { ...theirs.call(this, model), ...margins, ...this.getSettings().compaction };
  };
}

async function keepOurModel(pi, context) {
  if (context.model.provider === "shimtap") return;
  context.ui.notify("shimtap: another provider would go round the proxy, so the model stays", "warning");
  await pi.setModel(context.modelRegistry.find("shimtap", RUN.provider.models[0].id));
}

// Only pi knows the base URL of each of its providers. One provider's models may have several.
const ownUrls = (globalThis.shimtapOwnUrls ??= new Map());

async function tapTheirModel(pi, { model, modelRegistry }) {
  const nameOf = (each) => `${each.provider}/${each.id}`;
  for (const each of [...modelRegistry.getAll(), model]) {
    if (!each.baseUrl?.startsWith(RUN.proxy)) ownUrls.set(nameOf(each), each.baseUrl);
  }
  const own = ownUrls.get(nameOf(model));
  if (!own) return;
  const loginHasUrl = (await modelRegistry.getApiKeyAndHeaders(model)).baseUrl;
  if (loginHasUrl || !RECORDED_APIS.includes(model.api)) {
    console.error(`shimtap: calls to pi's provider '${model.provider}' cannot be recorded. ${RUN.advice}`);
    process.exit(1);
  }
  if (model.baseUrl !== through(own)) pi.registerProvider(model.provider, { baseUrl: through(own) });
}

// As own_server.py does it.
function through(url) {
  const [, scheme, host, rest] = url.match(/^(\w+):\/\/([^/?]+)(.*)/);
  const signature = createHmac("sha256", RUN.signingKey).update(`${scheme}://${host}`).digest("hex").slice(0, 32);
  return `${RUN.proxy}/to/${signature}/${scheme}/${host}${rest}`;
}
