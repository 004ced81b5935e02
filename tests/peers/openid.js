// An OpenID provider that takes any password. Usage: node openid.js PORT REDIRECT_URI ACCOUNTS_FILE
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirect, accounts] = process.argv.slice(2);
new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "boneage", client_secret: "shared", redirect_uris: [redirect] }],
  claims: { profile: ["preferred_username", "family_name", "given_name", "realm"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }),
  }),
}).listen(port, "127.0.0.1");
