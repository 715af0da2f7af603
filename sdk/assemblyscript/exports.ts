// The functions that the host calls. A plugin's entry file re-exports them.

export { tidegate_abi_1, tidegate_configure, tidegate_decide, tidegate_finish, tidegate_observe } from "./policy";
