tools:
  - name: AddTax
    percent: ${env|TAX_PERCENT, 20}
  - Calculator
