"""How do execution, formation depth and operand attention change with a model's size?"""

import interp

comparison = interp.sweep(
    out="runs/sizes",
    model=[f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")],
    suite="bounded",
    steps=[3, 5],
    look_back=3,
    n=12,
    example_steps=4,
    analyses=["lens", "attention"],
)
measures = comparison.measures().query("num_steps.isna()").round(3)
print(measures.to_string(index=False))
print(comparison.differences().round(3).to_string(index=False))
measures.to_csv("runs/model_sizes.csv", index=False)
