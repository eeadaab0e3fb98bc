"""The paper's models, which `flimcart evaluate` sets beside the deployed one."""
